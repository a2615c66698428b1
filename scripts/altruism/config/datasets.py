"""How to read a user's file: an entry under `datasets`, and `edge_list_settings`."""

import io
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from altruism.config.ranges import Section
from altruism.config.types import Accepted, Column, wrap_in_list
from altruism.parameters import INTEGER

BUILT_IN_DATASETS = ("engel", "moblab")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Condition(Section):
    """The values of one column that `where` selects. A row must meet every key."""

    model_config = ConfigDict(serialize_by_alias=True)

    included: Accepted | None = Field(None, alias="in")
    excluded: Accepted | None = Field(None, alias="not")
    low: float | None = Field(None, alias="from")
    high: float | None = Field(None, alias="to")
    above: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _require_one_key(self) -> Self:
        if all(value is None for value in vars(self).values()):
            raise ValueError("give a value, or a condition such as {not: 0} or {above: 0}")
        return self


def _convert_to_condition(value: object) -> object:
    return value if isinstance(value, dict | Condition) else {"in": value}


def _parse_delimiter(text: str) -> str:
    delimiter = _DELIMITER_NAMES.get(text.lower(), text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError("should be `tab`, or one character other than a quotation mark")
    return delimiter


def _validate_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError("should be a text encoding, such as utf-8 or cp1251") from None
    return name


_Codes = Annotated[list[str], BeforeValidator(wrap_in_list, json_schema_input_type=list[str] | str)]
_Selection = Annotated[
    Condition,
    BeforeValidator(_convert_to_condition, json_schema_input_type=Condition | list[str] | str),
]


class FileSettings(Section):
    """The keys that apply to any table."""

    sheet: Accepted | None = Field(
        None, description="The sheet of a workbook, or several to pool; or an R data frame"
    )
    where: dict[Column, _Selection] = Field(
        {},
        description="The rows to use: for each column a value, a list of values, or a mapping "
        "with `not`, `from`, `to`, `above` or `below`",
    )
    missing: _Codes | None = Field(None, description="Codes that stand for no answer")
    delimiter: Annotated[str, AfterValidator(_parse_delimiter)] | None = Field(
        None,
        description="The character between fields, `tab` or `space`. By default it is detected",
    )
    encoding: Annotated[str, AfterValidator(_validate_encoding)] | None = Field(
        None, description="The text encoding, such as `cp1251`. By default it is detected"
    )


class DatasetSettings(FileSettings):
    """A laboratory file of dictators' decisions."""

    path: Column = Field(description="A CSV, TSV, Excel, Stata, SPSS, R or Parquet file")
    donation: Accepted | None = Field(
        None, description="The column of amounts given; or several, as a list or a name with `*`"
    )
    kept: Accepted | None = Field(None, description="The column of amounts kept, as an alternative")
    endowment: Annotated[Column, WithJsonSchema({"type": ["number", "string"]})] = Field(
        description="A number, or the column that holds it"
    )
    by: Column | None = Field(None, description="The column of treatments")
    count_column: Column | None = Field(
        None, description="The column with the number of decisions that each row stands for"
    )
    cluster_column: Accepted | None = Field(
        None, description="The column, or columns, of a unit whose decisions are not independent"
    )
    session_column: Column | None = Field(
        None, description="The column of the group that plays together, which is the unit of tests"
    )
    subject_column: Column | None = Field(
        None, description="The column of the subject within her session"
    )
    round_column: Column | None = Field(
        None, description="The column of round numbers. With it, a fit follows the sessions' course"
    )
    received_column: Column | None = Field(
        None, description="The column of amounts received, for `round_column`"
    )
    dictator_where: dict[Column, _Selection] = Field(
        {},
        description="For `round_column`, if the amounts are filled in for both roles: the "
        "dictators' rows, in the form of `where`. The other rows are the recipients'",
    )
    expectation_column: Column | None = Field(
        None, description="The column of amounts expected, to compare with aspirations"
    )
    token_count: Annotated[int, Field(ge=1, le=10**9), INTEGER] | None = Field(
        None,
        description="The model's gifts are rounded to this many tokens before a comparison. By "
        "default it is the endowment, if that and all amounts are whole numbers",
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, if numbers such as 1,500 are ambiguous"
    )

    @field_validator("donation", "kept", "cluster_column")
    @classmethod
    def _validate_column_names(cls, names: list[str] | None) -> list[str] | None:
        if names and (not all(names) or len(set(names)) < len(names)):
            raise ValueError("each column name should be non-empty, and occur once")
        return names

    @model_validator(mode="after")
    def _require_one_amount(self) -> Self:
        if (self.donation is None) == (self.kept is None):
            raise ValueError("give either `donation` or `kept`")
        return self

    @model_validator(mode="after")
    def _require_session_keys(self) -> Self:
        keys = "session_column", "subject_column", "received_column"
        if self.round_column and (absent := [key for key in keys if not getattr(self, key)]):
            raise ValueError(f"`round_column` also needs `{'` and `'.join(absent)}`")
        if (self.received_column or self.dictator_where) and not self.round_column:
            raise ValueError("`received_column` and `dictator_where` need `round_column`")
        if self.round_column and self.count_column:
            raise ValueError("`round_column` needs a row for each subject, so no `count_column`")
        return self

    @property
    def unit_columns(self) -> list[str]:
        """The columns that identify a cluster. Subjects of one session have played each other."""
        if self.session_column:
            return [self.session_column]
        return self.cluster_column or [*filter(None, [self.subject_column])]


class EdgeListSettings(FileSettings):
    """A network file. A column is given by its name, or by its number from 1."""

    source: Column | None = Field(None, description="The column of each edge's first node")
    target: Accepted | None = Field(
        None, description="The column of the second node, or a column for each nominee"
    )
    weight: Column | None = Field(
        None, description="The column in which zero or a blank means that a row is no edge"
    )
    ignored_columns: _Codes = Field(
        [], description="Columns that look like ties or nominees, but do not affect the graph"
    )
    header: bool | None = Field(
        None, description="Whether the first row is a header and not an edge, if that is ambiguous"
    )
    layout: Literal["edges", "matrix"] = Field(
        "edges", description="A row for each edge or respondent, or an adjacency matrix"
    )

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if (self.source is None) != (self.target is None):
            raise ValueError("give both `source` and `target`, or neither")
        if self.layout == "matrix" and (self.source or self.weight or self.where):
            raise ValueError("`layout: matrix` takes no `source`, `target`, `weight` or `where`")
        return self
