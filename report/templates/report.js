"use strict";
// The page is whole without this script, which only adds the filters and opens the folded parts for print.
const filters = document.getElementById("filters");
if (filters) {
  const [status, find, shown] = ["status", "find", "shown"].map((id) => document.getElementById(id));
  const rows = [...document.querySelectorAll("#samples tbody")];
  const apply = () => {
    const text = find.value.toLowerCase();
    for (const row of rows) {
      const wanted = status.value === "" || row.dataset.status === status.value;
      row.hidden = !(wanted && row.textContent.toLowerCase().includes(text));
    }
    shown.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} samples`;
  };
  filters.addEventListener("input", apply);
  filters.hidden = false;
  apply();
}
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
