"""Python's operators and numeric functions, as graph nodes with Python's errors as checks.

An operation on values that are known for the cell is left to Python. Any other takes the
steps that Python takes, so that it gives the same bits in float64.
"""

import ast
import math
import operator
from collections.abc import Callable, Sequence

from altruism.simulation.compiler.graph import (
    Condition,
    Graph,
    Node,
    ParameterNumber,
)
from altruism.simulation.compiler.values import (
    MAX_EXACT_INTEGER,
    Choice,
    describe_type,
    is_inexact,
    is_integer,
    is_number,
    unwrap_number,
)
from altruism.simulation.rules.subset import UnsupportedCodeError

type Function = Callable[..., object]

ARITHMETIC: dict[type[ast.AST], Function] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
COMPARISONS: dict[type[ast.AST], Function] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
# Python takes these from the C library, and so does the compiled rule.
LIBM_FUNCTIONS = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
ROUNDING_FUNCTIONS: dict[Function, str] = {
    int: "trunc",
    round: "roundeven",
    math.trunc: "trunc",
    math.floor: "floor",
    math.ceil: "ceil",
}
NUMERIC_BUILTINS = (abs, bool, float, int, max, min, pow, round)
INTEGER_LIMIT_MESSAGE = "An integer reaches 2**53. Use a float."


class EvaluationError(Exception):
    """Python raises an exception here, in every game that takes the current branch."""


def _is_condition(value: object) -> bool:
    return isinstance(value, bool) or (isinstance(value, Node) and value.type == "bool")


class Operations:
    """`add_check(condition, message, *values)` records an error on the current branch."""

    def __init__(
        self,
        graph: Graph,
        add_check: Callable[..., None],
        get_path_condition: Callable[[], Condition],
    ) -> None:
        self._graph, self._add_check = graph, add_check
        self._get_path_condition = get_path_condition

    def convert_value(self, value: object) -> Node:
        """A number or a condition as a node of type float."""
        if isinstance(value, Node):
            if value.type == "float":
                return value
            return self._graph.add_node("convert", "float", value, is_integer=True)
        if is_inexact(value):
            raise UnsupportedCodeError("An integer exceeds 2**53. Use a float.")
        if isinstance(value, ParameterNumber):
            return self._graph.add_node("constant", "float", argument=value)
        if isinstance(value, int | float):
            return self._graph.add_node("literal", "float", argument=float(value).hex())
        raise UnsupportedCodeError(f"Expected a number, but got {describe_type(value)}.")

    def get_truth(self, value: object) -> Condition:
        if isinstance(value, Choice):
            return self.compare_values(operator.ne, value, "")
        if isinstance(value, Node):
            return value if value.type == "bool" else self.compare_values(operator.ne, value, 0)
        return bool(unwrap_number(value))

    def compare_values(self, function: Function, left: object, right: object) -> Condition:
        graph = self._graph
        for choice in (left, right):
            if isinstance(choice, Choice):
                matches = []
                for text, condition in choice.conditions.items():
                    operands = (text, right) if choice is left else (left, text)
                    matches.append(
                        graph.join_with_and(condition, self.compare_values(function, *operands))
                    )
                return graph.join_with_or(*matches)
        if isinstance(left, ParameterNumber) and left.name and isinstance(right, int | float):
            result = bool(function(left.value, right))
            left.comparisons.append((function, right, result))
            return result
        if not isinstance(left, Node) and not isinstance(right, Node):
            return bool(self._evaluate_constants(function, (left, right)))
        return graph.add_node(function.__name__, "bool", *map(self.convert_value, (left, right)))

    def select_value(self, condition: Condition, if_true: object, if_false: object) -> object:
        """The value of `if_true if condition else if_false`."""
        graph = self._graph
        if isinstance(condition, bool) or if_true is if_false:
            return if_true if condition else if_false
        if _is_condition(if_true) and _is_condition(if_false):
            return graph.join_with_or(
                graph.join_with_and(condition, self.get_truth(if_true)),
                graph.join_with_and(graph.negate_condition(condition), self.get_truth(if_false)),
            )
        if is_number(if_true) and is_number(if_false):
            if type(if_true) is type(if_false) and if_true == if_false:
                return if_true
            first, second = map(self.convert_value, (if_true, if_false))
            integer = is_integer(if_true) and is_integer(if_false)
            return graph.add_node("select", "float", condition, first, second, is_integer=integer)
        if isinstance(if_true, Choice | str) and isinstance(if_false, Choice | str):
            conditions: dict[str, Condition] = {}
            for value, guard in (
                (if_true, condition),
                (if_false, graph.negate_condition(condition)),
            ):
                options = value.conditions if isinstance(value, Choice) else {value: True}
                for text, option in options.items():
                    taken = graph.join_with_and(guard, option)
                    conditions[text] = graph.join_with_or(conditions.get(text, False), taken)
            return Choice(conditions)
        if type(if_true) is type(if_false) is tuple and len(if_true) == len(if_false):
            pairs = zip(if_true, if_false, strict=True)
            return tuple(self.select_value(condition, *pair) for pair in pairs)
        raise UnsupportedCodeError(
            f"One branch gives {describe_type(if_true)} and another {describe_type(if_false)}. "
            "Give the same type of value on every branch."
        )

    def select_first(self, options: Sequence[tuple[Condition, object]]) -> object:
        """The value of the first option whose condition holds, or else that of the last."""
        result = options[-1][1]
        for condition, value in reversed(options[:-1]):
            result = self.select_value(condition, value, result)
        return result

    def apply_function(self, function: Function, *values: object) -> object:
        """Apply an arithmetic operator, one of NUMERIC_BUILTINS or a function of `math`."""
        if function in (min, max) and len(values) == 1 and isinstance(values[0], tuple | list):
            values = tuple(values[0])
            if len(values) == 1:
                return values[0]
        if not any(isinstance(value, Node) for value in values):
            return self._evaluate_constants(function, values)
        name = function.__name__
        match values:
            case (result, _, *_) if function in (min, max):
                # Python keeps the earlier item unless the comparison holds, also with a NaN.
                comparison = operator.lt if function is min else operator.gt
                for value in values[1:]:
                    result = self.select_value(
                        self.compare_values(comparison, value, result), value, result
                    )
                return result
            case (left, right) if name in ("add", "sub", "mul"):
                return self._apply_arithmetic(name, left, right)
            case (left, right) if name in ("truediv", "floordiv", "mod"):
                return self._apply_division(name, left, right)
            case (base, exponent) if name == "pow":
                return self._raise_to_power(base, exponent, keeps_integers=function is not math.pow)
            case (value, base) if name == "log":
                return self._apply_division(
                    "truediv",
                    self.apply_function(math.log, value),
                    self.apply_function(function, base),
                )
            case (Node() as value,) if (node := self._apply_unary(function, value)) is not None:
                return node
        raise UnsupportedCodeError(
            f"`{name}` with {len(values)} argument(s) is supported only for parameters and "
            "constants. See the functions in docs/rules.md."
        )

    def is_finite(self, value: object) -> Condition:
        return self.compare_values(operator.lt, self.apply_function(abs, value), math.inf)

    def _evaluate_constants(self, function: Function, values: Sequence[object]) -> object:
        for value in values:
            is_sequence = isinstance(value, tuple | list)
            if is_sequence and function is operator.add:
                continue
            if not (is_number(value) or isinstance(value, str) or value is None):
                raise UnsupportedCodeError(
                    f"`{function.__name__}` is not supported for {describe_type(value)}."
                )
        try:
            result = function(*map(unwrap_number, values))
        except (ArithmeticError, TypeError, ValueError) as error:
            raise EvaluationError(f"{type(error).__name__}: {error}.") from None
        if isinstance(result, complex):
            raise EvaluationError("A negative number to a fractional power is complex.")
        if type(result) in (int, float) and any(isinstance(v, ParameterNumber) for v in values):
            return ParameterNumber(result)  # type: ignore[arg-type]
        return result

    def _create_integer(self, operation: str, *values: object) -> Node:
        """Python's integers are exact, and a float64 is so only up to 2**53."""
        operands = map(self.convert_value, values)
        node = self._graph.add_node(operation, "float", *operands, is_integer=True)
        size = self.apply_function(abs, node)
        exceeds_limit = self.compare_values(operator.ge, size, MAX_EXACT_INTEGER)
        self._add_check(exceeds_limit, INTEGER_LIMIT_MESSAGE)
        return node

    def _apply_arithmetic(self, name: str, left: object, right: object) -> Node:
        if is_integer(left) and is_integer(right):
            return self._create_integer(name, left, right)
        return self._graph.add_node(name, "float", *map(self.convert_value, (left, right)))

    def _is_zero(self, value: object) -> Condition:
        # 1 - x is zero exactly where x is 1. In this form LLVM can match a test of x == 1.
        if isinstance(value, Node) and value.operation == "sub":
            left, right = value.operands
            if left.argument == (1.0).hex():
                return self.compare_values(operator.eq, right, left)
        return self.compare_values(operator.eq, value, 0)

    def _apply_division(self, name: str, left: object, right: object) -> object:
        graph = self._graph
        self._add_check(self._is_zero(right), "Division by zero. Test for it with `if`.")
        dividend, divisor = map(self.convert_value, (left, right))
        if name == "truediv":
            return graph.add_node(name, "float", dividend, divisor)
        if integer := is_integer(left) and is_integer(right):
            dividend = self._create_integer("convert", dividend)
        # The remainder of C has the sign of the dividend, and Python's that of the divisor.
        remainder = self._create_library_call("fmod", dividend, divisor)
        has_wrong_sign = graph.join_with_or(
            *(
                graph.join_with_and(
                    self.compare_values(operator.lt, x, 0), self.compare_values(operator.gt, y, 0)
                )
                for x, y in ((remainder, divisor), (divisor, remainder))
            )
        )
        if name == "mod":
            result = self.select_value(
                has_wrong_sign, self.apply_function(operator.add, remainder, divisor), remainder
            )
        else:
            multiple = self._apply_arithmetic("sub", dividend, remainder)
            quotient = graph.add_node("truediv", "float", multiple, divisor)
            quotient = graph.add_node("intrinsic", "float", quotient, argument="roundeven")
            result = self._apply_arithmetic("sub", quotient, has_wrong_sign)
        return graph.add_node("convert", "float", self.convert_value(result), is_integer=integer)

    def _raise_to_power(self, base: object, exponent: object, keeps_integers: bool) -> Node:
        message = (
            "({}) ** {} is not a finite real number. A negative base needs a whole exponent: "
            "raise `abs(x)` to the power, and restore the sign."
        )
        result = self._call_libm("pow", message, base, exponent)
        if keeps_integers and is_integer(base) and is_integer(exponent):
            integer = self._create_integer("convert", result)
            if isinstance(exponent, Node) or self.compare_values(operator.lt, exponent, 0):
                return result  # A negative exponent gives a float.
            return integer
        return result

    def _call_libm(self, name: str, message: str, *values: object) -> Node:
        """Python raises an exception where C gives a new NaN or a new infinity."""
        graph, operands = self._graph, list(map(self.convert_value, values))
        is_square = name == "pow" and values[1] == 2
        result = self._create_library_call("square" if is_square else name, *operands)
        is_new_nan = graph.join_with_and(
            self.compare_values(operator.ne, result, result),
            *(self.compare_values(operator.eq, operand, operand) for operand in operands),
        )
        is_new_infinity = graph.join_with_and(
            graph.negate_condition(self.is_finite(result)), *map(self.is_finite, operands)
        )
        self._add_check(graph.join_with_or(is_new_nan, is_new_infinity), message, *operands)
        return result

    def _create_library_call(self, name: str, *operands: Node) -> Node:
        """A call takes longer than a game, so a last operand says which games take this branch."""
        if isinstance(condition := self._get_path_condition(), Node):
            operands += (condition,)
        return self._graph.add_node("libm", "float", *operands, argument=name)

    def _apply_unary(self, function: Function, value: Node) -> Condition | None:
        graph, name = self._graph, function.__name__
        number = self.convert_value(value)
        integer = is_integer(value) and function not in (float, math.fabs)
        if function in ROUNDING_FUNCTIONS:
            message = f"Cannot apply `{name}` to {{}}."
            self._add_check(graph.negate_condition(self.is_finite(number)), message, number)
            rounding = ROUNDING_FUNCTIONS[function]
            return graph.add_node("intrinsic", "float", number, argument=rounding, is_integer=True)
        domain_message = (
            f"math.{name}({{}}) is not a finite real number. Test the argument with `if`."
        )
        match name:
            case "bool":
                return self.get_truth(value)
            case "neg":
                return graph.add_node("neg", "float", number, is_integer=integer)
            case "pos" | "float":
                return graph.add_node("convert", "float", number, is_integer=integer)
            case "abs" | "fabs":
                return graph.add_node(
                    "intrinsic", "float", number, argument="fabs", is_integer=integer
                )
            case "sqrt":
                self._add_check(self.compare_values(operator.lt, number, 0), domain_message, number)
                return graph.add_node("intrinsic", "float", number, argument="sqrt")
            case "isfinite":
                return self.is_finite(number)
            case "isnan":
                return self.compare_values(operator.ne, number, number)
            case _ if name in LIBM_FUNCTIONS:
                return self._call_libm(name, domain_message, number)
        return None
