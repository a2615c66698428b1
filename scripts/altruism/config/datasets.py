"""The keys of an entry under `datasets`."""

import io
from typing import Annotated, Literal, Self

from pydantic import Field, WithJsonSchema, field_validator, model_validator

from altruism.config.ranges import Section
from altruism.config.types import Accepted, Column

BUILT_IN_DATASETS = ("engel", "moblab")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class DatasetSettings(Section):
    """A laboratory file of dictators' decisions."""

    path: Column = Field(description="A CSV, TSV, Excel, Stata, SPSS, R or Parquet file")
    sheet: Accepted | None = Field(
        None, description="The sheet of a workbook, or several to pool; or an R data frame"
    )
    donation: Accepted | None = Field(
        None, description="The column of amounts given; or several, as a list or a name with `*`"
    )
    kept: Accepted | None = Field(None, description="The column of amounts kept, as an alternative")
    endowment: Annotated[Column, WithJsonSchema({"type": ["number", "string"]})] = Field(
        description="A number, or the column that holds it"
    )
    where: dict[Column, Accepted] = Field(
        {}, description="Use only rows with this value, or one of these values, in each column"
    )
    by: Column | None = Field(None, description="The column of treatments")
    count_column: Column | None = Field(
        None, description="The column with the number of decisions that each row stands for"
    )
    cluster_column: Accepted | None = Field(
        None, description="The column, or columns, of the subject or session that decisions share"
    )
    expectation_column: Column | None = Field(
        None, description="The column of amounts expected, to compare with aspirations"
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, if numbers such as 1,500 are ambiguous"
    )
    delimiter: str | None = Field(
        None, description="The character between fields, or `tab`. By default it is detected"
    )
    encoding: str | None = Field(
        None, description="The text encoding, such as `cp1251`. By default it is detected"
    )

    @field_validator("donation", "kept", "cluster_column")
    @classmethod
    def _validate_column_names(cls, names: list[str] | None) -> list[str] | None:
        if names and (not all(names) or len(set(names)) < len(names)):
            raise ValueError("each column name should be non-empty, and occur once")
        return names

    @field_validator("delimiter")
    @classmethod
    def _parse_delimiter(cls, text: str | None) -> str | None:
        if text is None:
            return None
        delimiter = _DELIMITER_NAMES.get(text.lower(), text)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError("should be `tab`, or one character other than a quotation mark")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), name or "utf-8")
        except LookupError:
            raise ValueError("should be a text encoding, such as utf-8 or cp1251") from None
        return name

    @model_validator(mode="after")
    def _require_one_amount(self) -> Self:
        if (self.donation is None) == (self.kept is None):
            raise ValueError("give either `donation` or `kept`")
        return self
