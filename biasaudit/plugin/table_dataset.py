"""The options that every data set has if it reads a table of the user's."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from biasaudit.files.tables import ColumnNames, TableRow, is_table, read_table
from biasaudit.plugin.components import Dataset, Term


class TableDataset(Dataset):
    """A data set that reads a table. It declares its own `path`, and calls `table_rows`."""

    encoding: str = Field("utf-8", description="The encoding of a text file.")
    columns: dict[str, Term] = Field(
        {}, description='Other names for the columns, as in { WANTED = "NAME IN THE FILE" }.'
    )
    sheet: str | None = Field(
        None, description="The sheet of an Excel workbook. Unset: the one that has the columns."
    )

    @model_validator(mode="after")
    def _has_a_file_to_describe(self) -> Self:
        if (self.columns or self.sheet) and getattr(self, "path", "") is None:
            raise ValueError("`columns` and `sheet` describe a file, so give its `path`")
        return self

    def identity(self) -> dict[str, Any]:
        # Like a path, these say where the data is kept, and not which data it is.
        skipped = {"columns", "sheet"}
        return {key: value for key, value in super().identity().items() if key not in skipped}

    def is_table(self, path: Path) -> bool:
        """For a data set that also takes lines of text: whether this file is a table."""
        return bool(self.columns or self.sheet) or is_table(path)

    def table_rows(
        self,
        path: Path,
        required: ColumnNames,
        optional: ColumnNames | None = None,
        *,
        bare_tsv: bool = False,
    ) -> list[TableRow]:
        """What `read_table` gives with these options."""
        return read_table(
            path,
            required,
            optional,
            encoding=self.encoding,
            bare_tsv=bare_tsv,
            columns=self.columns,
            sheet=self.sheet,
        )
