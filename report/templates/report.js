"use strict";
// The page is whole without this script, which only adds the filters, and opens folded parts for a link and for print.
const all = (selector) => [...document.querySelectorAll(selector)];
const [filters, status, find, shown] = ["filters", "status", "find", "shown"].map((id) => document.getElementById(id));
const rows = all("[data-status]");
const apply = () => {
  const text = find.value.toLowerCase();
  for (const row of rows) {
    const wanted = status.value === "" || row.dataset.status === status.value;
    row.hidden = !(wanted && (row.dataset.text ?? row.textContent).toLowerCase().includes(text));
  }
  const [left, of] = [rows.filter((row) => !row.hidden), rows].map((list) => list.length.toLocaleString("en"));
  shown.value = `${left} of ${of} ${filters.dataset.of}`;
};
const showAll = () => {
  [status.value, find.value] = ["", ""];
  apply();
};
if (filters) {
  filters.addEventListener("input", apply);
  filters.hidden = false;
  apply();
}

const visit = (hash) => {
  const table = document.getElementById(hash.slice(1));
  if (!table?.matches(".table")) return;
  if (table.hidden) showAll();
  table.open = true;
  table.scrollIntoView();
};
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link) return;
  // In a notebook's frame, the link itself would lead to the notebook.
  event.preventDefault();
  visit(link.getAttribute("href"));
});
visit(location.hash);

// A suite prints every table's line, and the causes and samples of its worst tables.
let opened = [];
addEventListener("beforeprint", () => {
  const worst = all(".table:is(.different, .within, .failed)").slice(0, 20);
  opened = [...all("details:not(.table, .table *)"), ...worst].filter((part) => !part.open);
  opened.forEach((part) => (part.open = true));
});
addEventListener("afterprint", () => opened.forEach((part) => (part.open = false)));
