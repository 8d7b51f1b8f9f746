"""The benchmark's rows. Every value is a function of the row's id and of whether the row was edited."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = Callable[[Ids, Flags], pl.DataFrame]

REGIONS = pl.Series(["north", "south", "east", "west"])
STATUSES = pl.Series(["new", "paid", "shipped", "returned", "closed"])
WORDS = pl.Series(
    [
        "card",
        "cash",
        "refund",
        "rent",
        "salary",
        "invoice",
        "transfer",
        "fee",
        "interest",
        "grocer",
        "café",
        "fuel",
        "ticket",
    ]
)
LETTERS = np.frombuffer(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/", np.uint8)
HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def mix(ids: Ids, stream: int) -> NDArray[np.uint64]:
    """SplitMix64: distinct ids give distinct, random-looking numbers."""
    x = ids.astype(np.uint64) + np.uint64((stream + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


def noise(ids: Ids, stream: int, below: int) -> Ids:
    """A repeatable pseudo-random integer in [0, below) for each id."""
    return (mix(ids, stream) % np.uint64(below)).astype(np.int64)


def random_bytes(ids: Ids, words: int) -> NDArray[np.uint8]:
    """A row of 8 * words bytes for each id."""
    return np.stack([mix(ids, 300 + n) for n in range(words)], axis=1).view(np.uint8)


def strings(matrix: NDArray[np.uint8]) -> pl.Series:
    """Each row of ASCII codes as a string."""
    rows, width = matrix.shape
    offsets = np.arange(rows + 1, dtype=np.int64) * width
    return pl.Series(pa.LargeStringArray.from_buffers(rows, pa.py_buffer(offsets), pa.py_buffer(matrix.ravel())))


def status_edited(ids: Ids) -> Flags:
    """The edited orders whose `status` changes too: one in five."""
    return np.asarray(noise(ids, 20, 5) == 0)


def orders(ids: Ids, edited: Flags) -> pl.DataFrame:
    """Ten mixed columns. An edit changes `amount`, and sometimes `status`."""
    return pl.DataFrame(
        {
            "id": ids,
            "customer_id": noise(ids, 0, 1_000_000),
            "amount": (noise(ids, 1, 50_000) + 100 * edited) / 100,
            "quantity": noise(ids, 2, 20).astype(np.int32) + 1,
            "region": REGIONS.gather(noise(ids, 3, 4)),
            "status": STATUSES.gather((noise(ids, 4, 5) + (edited & status_edited(ids))) % 5),
            "sku": "SKU-" + pl.Series(noise(ids, 5, 900_000) + 100_000).cast(pl.String),
            "ordered_on": pl.Series(noise(ids, 6, 1500).astype(np.int32) + 18_000).cast(pl.Date),
            "discount": pl.Series(noise(ids, 7, 300) / 1000).set(pl.Series(noise(ids, 8, 10) == 0), None),
            "is_gift": noise(ids, 9, 8) == 0,
        }
    )


def wide(ids: Ids, edited: Flags) -> pl.DataFrame:
    """105 compared columns. An edit changes every seventh one."""
    columns = {"id": pl.Series(ids)}
    for c in range(105):
        raw = pl.Series(noise(ids, c, 1_000_000) + edited * (c % 7 == 0))
        columns[f"c{c:03}"] = (raw, raw / 100, "value-" + raw.cast(pl.String))[c % 3]
    return pl.DataFrame(columns)


def string_key(ids: Ids, edited: Flags) -> pl.DataFrame:
    """Orders whose id is 32 hexadecimal digits."""
    raw = random_bytes(ids, 2)
    return orders(ids, edited).with_columns(id=strings(HEX[np.concatenate([raw >> 4, raw & 15], axis=1)]))


def composite_key(ids: Ids, edited: Flags) -> pl.DataFrame:
    """Orders known by a string, a date and an integer, none of which is unique."""
    store = "store-" + pl.Series(ids % 1000).cast(pl.String)
    day = pl.Series((ids // 1000 % 1000 + 19_000).astype(np.int32)).cast(pl.Date)
    return orders(ids, edited).drop("id").with_columns(store=store, day=day, line=pl.Series(ids // 1_000_000))


def one_key(ids: Ids, edited: Flags) -> pl.DataFrame:
    """Distinct orders that all have the id 0."""
    return orders(ids, edited).with_columns(line=pl.col("id"), id=pl.lit(0, pl.Int64))


def random_column(ids: Ids, edited: Flags) -> pl.DataFrame:
    """Orders. An edit changes any one of the nine compared columns."""
    changes = {
        "customer_id": pl.col("customer_id") + 1,
        "amount": pl.col("amount") + 1,
        "quantity": pl.col("quantity") + 1,
        "region": pl.col("region") + "2",
        "status": pl.col("status") + "2",
        "sku": pl.col("sku") + "2",
        "ordered_on": (pl.col("ordered_on").cast(pl.Int32) + 2).cast(pl.Date),
        "discount": pl.col("discount").fill_null(0) + 1,
        "is_gift": ~pl.col("is_gift"),
    }
    chosen = noise(ids, 21, len(changes))
    return orders(ids, np.zeros_like(edited)).with_columns(
        pl.when(pl.Series(edited & (chosen == n))).then(change).otherwise(name).alias(name)
        for n, (name, change) in enumerate(changes.items())
    )


def quoted(ids: Ids, edited: Flags) -> pl.DataFrame:
    """Orders with a note that holds newlines, commas and quotes."""
    return orders(ids, edited).with_columns(note=pl.format('to {},\n"{}"\n1,2', "region", "quantity"))


def padded(ids: Ids, edited: Flags) -> pl.DataFrame:
    """Orders with 112 random letters, so that ten million take 1 GB after compression."""
    return orders(ids, edited).with_columns(token=strings(LETTERS[random_bytes(ids, 14) & 63]))


def large_cells(ids: Ids, edited: Flags) -> pl.DataFrame:
    """A million random letters a row. An edit changes one in the middle."""
    codes = np.stack([np.random.default_rng(n).integers(64, size=1_000_000, dtype=np.uint8) for n in ids])
    codes[edited, 500_000] ^= 1
    return pl.DataFrame({"id": ids, "body": strings(LETTERS[codes])})


def nested(ids: Ids, edited: Flags) -> pl.DataFrame:
    """A struct, a list of one to three structs, and a map. An edit changes the first item's quantity."""

    def lists(lengths: Ids, fields: Callable[[Ids, Ids], dict[str, Any]]) -> pl.Series:
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        row = np.repeat(np.arange(len(ids)), lengths)
        items = pl.DataFrame(fields(row, np.arange(len(row)) - offsets[row])).to_struct()
        return pl.Series(pa.LargeListArray.from_arrays(offsets, items.to_arrow()))

    def item(row: Ids, n: Ids) -> dict[str, Any]:
        sku = "SKU-" + pl.Series(noise(ids[row] * 4 + n, 5, 9000)).cast(pl.String)
        return {"sku": sku, "qty": noise(ids[row] * 4 + n, 2, 20) + (edited[row] & (n == 0))}

    def entry(row: Ids, n: Ids) -> dict[str, Any]:
        return {"key": REGIONS.gather(n), "value": noise(ids[row] * 4 + n, 3, 100)}

    customer = pl.DataFrame({"number": noise(ids, 0, 1_000_000), "region": REGIONS.gather(noise(ids, 3, 4))})
    return pl.DataFrame(
        {
            "id": ids,
            "customer": customer.to_struct(),
            "items": lists(noise(ids, 30, 3) + 1, item),
            "stock": lists(noise(ids, 31, 3), entry),
        }
    )


def ledger(ids: Ids, edited: Flags) -> pl.DataFrame:
    """Postings known by an account and a number, with decimals, times and free text. An edit changes `amount`."""

    def decimal(units: Ids, scale: int) -> pl.Series:
        return (pl.Series(units).cast(pl.Decimal(18, scale)) / 10**scale).cast(pl.Decimal(18, scale))

    words = [WORDS.gather(noise(ids, 40 + n, len(WORDS))) for n in range(4)]
    memo = words[0] + " " + words[1] + " " + words[2] + " ref " + pl.Series(noise(ids, 44, 10**7)).cast(pl.String)
    return pl.DataFrame(
        {
            "account": "AC-" + pl.Series(ids // 40 + 10**7).cast(pl.String),
            "posting": (ids % 40).astype(np.int32),
            "amount": decimal(noise(ids, 1, 2_000_000) - 500_000 + 150 * edited, 2),
            "rate": decimal(noise(ids, 2, 20_000), 4),
            "booked_on": pl.Series(noise(ids, 6, 1500).astype(np.int32) + 18_000).cast(pl.Date),
            "entered_at": pl.Series(noise(ids, 7, 10**14) + 16 * 10**14).cast(pl.Datetime("us")),
            "memo": memo.zip_with(pl.Series(noise(ids, 45, 8) > 0), memo + ", " + words[3]),
            "branch": REGIONS.gather(noise(ids, 3, 4)).set(pl.Series(noise(ids, 8, 10) == 0), None),
        }
    )


def nudged(frame: pl.DataFrame) -> pl.DataFrame:
    """Every amount a tenth of a cent higher."""
    return frame.with_columns(pl.col("amount") + 0.001)


def renumbered(frame: pl.DataFrame) -> pl.DataFrame:
    """Ids that no source row has."""
    return frame.with_columns(pl.col("id") + 10**12)


def respelled(frame: pl.DataFrame) -> pl.DataFrame:
    """Every number but the key with a needless zero."""
    return frame.with_columns(
        pl.col("amount", "discount").cast(pl.String) + "0", pl.col("customer_id", "quantity").cast(pl.String) + ".0"
    )
