"""Interpret a rule's syntax tree for one cell, and record what depends on the game as a graph.

A condition on parameters is decided here. For any other condition both branches are traced, and
their results are merged by a select. An error counts only on the branch that Python would take.
"""

import ast
import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, ModuleType

from altruism.simulation.compiler.graph import Check, Condition, Graph, Node
from altruism.simulation.compiler.operations import (
    ARITHMETIC,
    COMPARISONS,
    NUMERIC_BUILTINS,
    EvaluationError,
    Operations,
)
from altruism.simulation.compiler.values import (
    BoundMethod,
    Choice,
    Record,
    Unavailable,
    describe_type,
    is_integer,
    read_constant,
    suggest_name,
    unwrap_number,
)
from altruism.simulation.rules.importing import FunctionSource, Location, RuleImporter
from altruism.simulation.rules.subset import UNDEFINED, UnsupportedCodeError, get_nonlocal_value

MAX_ITERATION_COUNT = 10_000


@dataclass
class Frame:
    """One call in progress."""

    function: FunctionType
    source: FunctionSource
    variables: dict[str, object]
    caller_condition: Condition  # Whether the game makes this call.
    condition: Condition = True  # Whether the call reaches the current statement.
    results: list[tuple[Condition, object]] = field(default_factory=list)


class Tracer:
    """Traces calls into `graph` and `checks`. After an exception, `location` is its line."""

    location: Location

    def __init__(self, importer: RuleImporter) -> None:
        self.graph = Graph()
        self.checks: list[Check] = []
        self.operations = Operations(self.graph, self.add_check, self._get_path_condition)
        self.root_condition: Condition = True  # Whether the game calls the entry point.
        self._importer = importer
        self._frames: list[Frame] = []
        self._iteration_count = 0

    def add_check(self, condition: Condition, message: str, *values: Node) -> None:
        """Fail the games that reach the current statement and satisfy `condition`."""
        condition = self.graph.join_with_and(self._get_path_condition(), condition)
        if condition is not False:
            self.checks.append(Check(condition, self.location, message, values))

    def call_function(
        self, function: FunctionType, arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> object:
        source = self._importer.find_function_source(function)
        if source is None:
            raise UnsupportedCodeError(
                f"Cannot compile `{function.__name__}`. Define it with `def` in the rule file, or "
                "in a file beside it."
            )
        if any(frame.function is function for frame in self._frames):
            raise UnsupportedCodeError("Recursion is not supported in a rule. Use a `for` loop.")
        variables = self._bind_arguments(function, arguments, keywords)
        frame = Frame(function, source, variables, self._get_path_condition())
        self._frames.append(frame)
        try:
            self._execute_block(source.body)
        finally:
            self._frames.pop()
        if frame.condition is not False:
            frame.results.append((True, None))
        if not frame.results:
            raise EvaluationError(f"`{source.name}` fails on every branch.")
        return self.operations.select_first(frame.results)

    def _get_path_condition(self) -> Condition:
        if not self._frames:
            return self.root_condition
        return self.graph.join_with_and(
            self._frames[-1].caller_condition, self._frames[-1].condition
        )

    def _bind_arguments(
        self, function: FunctionType, arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> dict[str, object]:
        code = function.__code__
        if not keywords and not code.co_kwonlyargcount and len(arguments) == code.co_argcount:
            return dict(zip(code.co_varnames, arguments, strict=False))
        try:
            bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        except TypeError as error:
            raise UnsupportedCodeError(f"In the call of `{code.co_name}`: {error}.") from None
        bound.apply_defaults()
        return {name: read_constant(value, name) for name, value in bound.arguments.items()}

    # Branches

    def _trace_branch(
        self, condition: Condition, trace: Callable[[], object]
    ) -> tuple[object, Condition]:
        """Return the result of `trace` under `condition`, and the condition at its end."""
        frame = self._frames[-1]
        outer_condition = frame.condition
        frame.condition = self.graph.join_with_and(outer_condition, condition)
        try:
            return trace(), frame.condition
        except EvaluationError as error:
            self.add_check(True, str(error).replace("{", "{{").replace("}", "}}"))
            return UNDEFINED, False
        finally:
            frame.condition = outer_condition

    def _trace_conditional(
        self, condition: Condition, if_true: Callable[[], object], if_false: Callable[[], object]
    ) -> object:
        if isinstance(condition, bool):
            return if_true() if condition else if_false()
        first, _ = self._trace_branch(condition, if_true)
        second, _ = self._trace_branch(self.graph.negate_condition(condition), if_false)
        if first is UNDEFINED and second is UNDEFINED:
            raise EvaluationError("The expression fails on every branch.")
        if first is UNDEFINED or second is UNDEFINED:
            return second if first is UNDEFINED else first
        return self.operations.select_value(condition, first, second)

    # Statements

    def _execute_block(self, statements: Sequence[ast.stmt]) -> None:
        frame = self._frames[-1]
        for statement in statements:
            if frame.condition is False:
                return
            self.location = frame.source.get_location(statement)
            try:
                self._execute_statement(statement, frame)
            except EvaluationError as error:
                if frame.condition is True:
                    raise
                self.add_check(True, str(error).replace("{", "{{").replace("}", "}}"))
                frame.condition = False

    def _execute_statement(self, statement: ast.stmt, frame: Frame) -> None:
        match statement:
            case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Return(value=value):
                result = self._evaluate_expression(value) if value else None
                frame.results.append((frame.condition, result))
                frame.condition = False
            case ast.Assign(targets=targets, value=value):
                result = self._evaluate_expression(value)
                for target in targets:
                    self._assign_target(target, result)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign_target(target, self._evaluate_expression(value))
            case ast.AugAssign(target=target, op=symbol, value=value):
                if isinstance(current := self._evaluate_expression(target), list):
                    raise UnsupportedCodeError("A rule cannot modify a list. Use a tuple.")
                self._assign_target(
                    target, self._apply_operator(symbol, current, self._evaluate_expression(value))
                )
            case ast.If():
                self._execute_if(statement, frame)
            case ast.For(target=target, iter=iterable, body=body, orelse=orelse):
                for item in self._get_items(self._evaluate_expression(iterable)):
                    self._assign_target(target, item)
                    self._execute_block(body)
                self._execute_block(orelse)
            case ast.Assert(test=test):
                is_false = self.graph.negate_condition(self._evaluate_condition(test))
                self.add_check(is_false, "The assertion fails.")
            case ast.Raise():
                raise EvaluationError("The rule raises an exception.")
            case ast.Expr(value=value):
                self._evaluate_expression(value)

    def _execute_if(self, statement: ast.If, frame: Frame) -> None:
        condition = self._evaluate_condition(statement.test)
        if isinstance(condition, bool):
            self._execute_block(statement.body if condition else statement.orelse)
            return
        result_count, variables = len(frame.results), frame.variables
        frame.variables = dict(variables)
        _, first_end = self._trace_branch(condition, lambda: self._execute_block(statement.body))
        first, frame.variables = frame.variables, variables
        _, second_end = self._trace_branch(
            self.graph.negate_condition(condition), lambda: self._execute_block(statement.orelse)
        )
        second = frame.variables
        if first_end is False or second_end is False:
            frame.variables = second if first_end is False else first
        else:
            frame.variables = {
                name: self._merge_variable(name, condition, first, second)
                for name in first | second
            }
        if len(frame.results) > result_count or first_end is False or second_end is False:
            frame.condition = self.graph.join_with_or(first_end, second_end)

    def _merge_variable(
        self, name: str, condition: Node, first: dict[str, object], second: dict[str, object]
    ) -> object:
        values = first.get(name, UNDEFINED), second.get(name, UNDEFINED)
        if any(value is UNDEFINED for value in values):
            return Unavailable(f"`{name}` is not set on every branch. Set it before the `if`.")
        for value in values:
            if isinstance(value, Unavailable):
                return value
        try:
            return self.operations.select_value(condition, *values)
        except UnsupportedCodeError as error:
            return Unavailable(f"Cannot read `{name}`. {error}")

    def _assign_target(self, target: ast.expr, value: object) -> None:
        if isinstance(target, ast.Name):
            self._frames[-1].variables[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            items = self._get_items(value)
            if len(items) != len(target.elts):
                raise UnsupportedCodeError(
                    f"Cannot unpack {len(items)} values into {len(target.elts)} variables."
                )
            for element, item in zip(target.elts, items, strict=True):
                self._assign_target(element, item)

    def _get_items(self, value: object) -> list[object]:
        if not isinstance(value, tuple | list | range):
            raise UnsupportedCodeError(f"Expected a tuple, but got {describe_type(value)}.")
        self._iteration_count += len(value[: MAX_ITERATION_COUNT + 1])
        if self._iteration_count > MAX_ITERATION_COUNT:
            raise UnsupportedCodeError(
                f"The rule iterates over more than {MAX_ITERATION_COUNT} items. Shorten its loops."
            )
        return [read_constant(item, "item") for item in value]

    # Expressions

    def _evaluate_condition(self, node: ast.expr) -> Condition:
        """The truth of `node`. In a test, the operands of `and` and `or` can differ in type."""
        if isinstance(node, ast.BoolOp):
            return self.operations.get_truth(
                self._evaluate_boolean(node.op, node.values, self._evaluate_condition)
            )
        return self.operations.get_truth(self._evaluate_expression(node))

    def _evaluate_expression(self, node: ast.expr) -> object:
        match node:
            case ast.Name(id=name):
                return self._read_variable(name)
            case ast.Constant(value=value):
                return read_constant(value, repr(value))
            case ast.Attribute(value=owner, attr=name):
                return self._read_attribute(self._evaluate_expression(owner), name)
            case ast.BinOp(left=left, op=symbol, right=right):
                return self._apply_operator(
                    symbol, self._evaluate_expression(left), self._evaluate_expression(right)
                )
            case ast.Call():
                return self._evaluate_call(node)
            case ast.Compare(left=left, ops=symbols, comparators=operands):
                self._check_choices(left, operands[0])
                return self._evaluate_comparison(self._evaluate_expression(left), symbols, operands)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.graph.negate_condition(self._evaluate_condition(operand))
            case ast.UnaryOp(op=unary_symbol, operand=operand):
                return self._apply_operator(unary_symbol, self._evaluate_expression(operand))
            case ast.BoolOp(op=boolean_symbol, values=operands):
                return self._evaluate_boolean(boolean_symbol, operands, self._evaluate_expression)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return self._trace_conditional(
                    self._evaluate_condition(test),
                    lambda: self._evaluate_expression(body),
                    lambda: self._evaluate_expression(orelse),
                )
            case ast.Tuple(elts=elements):
                return tuple(map(self._evaluate_expression, elements))
            case ast.List(elts=elements):
                return list(map(self._evaluate_expression, elements))
            case ast.Subscript(value=container, slice=index):
                return self._read_item(
                    self._evaluate_expression(container), self._evaluate_expression(index)
                )
            case ast.Slice(lower=lower, upper=upper, step=step):
                bounds = [part and self._evaluate_expression(part) for part in (lower, upper, step)]
                return slice(*map(self._get_fixed_value, bounds))
        raise UnsupportedCodeError("This syntax is not supported in a rule.")

    def _get_fixed_value(self, value: object) -> object:
        if isinstance(value, Node | Choice):
            raise UnsupportedCodeError("This value can depend on parameters and constants only.")
        return unwrap_number(value)

    def _apply_operator(self, symbol: ast.AST, *operands: object) -> object:
        if type(symbol) not in ARITHMETIC:
            raise UnsupportedCodeError(
                "Bitwise operators are not supported in a rule. Use `and`, `or` and `not` for "
                "conditions, and `**` for a power."
            )
        return self.operations.apply_function(ARITHMETIC[type(symbol)], *operands)

    def _evaluate_boolean(
        self, symbol: ast.boolop, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], object]
    ) -> object:
        first = evaluate(nodes[0])
        if len(nodes) == 1:
            return first
        truth = self.operations.get_truth(first)
        continues = truth if isinstance(symbol, ast.And) else self.graph.negate_condition(truth)
        return self._trace_conditional(
            continues, lambda: self._evaluate_boolean(symbol, nodes[1:], evaluate), lambda: first
        )

    def _evaluate_comparison(
        self, left: object, symbols: Sequence[ast.cmpop], nodes: Sequence[ast.expr]
    ) -> object:
        right = self._evaluate_expression(nodes[0])
        result = self._compare_pair(symbols[0], left, right)
        if len(nodes) == 1:
            return result
        return self._trace_conditional(
            result, lambda: self._evaluate_comparison(right, symbols[1:], nodes[1:]), lambda: False
        )

    def _check_choices(self, left: ast.expr, right: ast.expr) -> None:
        """Refuse a comparison such as `agent.type == "envoius"`, which could never hold."""
        match left:
            case ast.Attribute(value=ast.Name() | ast.Attribute() as owner_node, attr=name):
                owner = self._evaluate_expression(owner_node)
            case _:
                return
        if isinstance(owner, Record) and (choices := owner.choices.get(name)):
            for item in getattr(right, "elts", [right]):
                if isinstance(item, ast.Constant) and item.value not in choices:
                    suggestion = suggest_name(str(item.value), map(str, choices))
                    raise UnsupportedCodeError(
                        f"`{ast.unparse(left)}` is never {item.value!r}.{suggestion} "
                        f"Its values are {', '.join(map(repr, choices))}."
                    )

    def _compare_pair(self, symbol: ast.cmpop, left: object, right: object) -> Condition:
        compare = self.operations.compare_values
        if isinstance(symbol, ast.In | ast.NotIn):
            items = self._get_items(list(right) if isinstance(right, dict) else right)
            found = self.graph.join_with_or(*(compare(operator.eq, left, item) for item in items))
            return found if isinstance(symbol, ast.In) else self.graph.negate_condition(found)
        if isinstance(symbol, ast.Is | ast.IsNot):
            if right is not None:
                raise UnsupportedCodeError("`is` is supported only before `None`. Use `==`.")
            return (left is None) == isinstance(symbol, ast.Is)
        return compare(COMPARISONS[type(symbol)], left, right)

    def _read_variable(self, name: str) -> object:
        frame = self._frames[-1]
        if name in frame.function.__code__.co_varnames:
            value = frame.variables.get(name, Unavailable(f"`{name}` is read before it is set."))
            if isinstance(value, Unavailable):
                raise UnsupportedCodeError(value.reason)
            return value
        if (value := get_nonlocal_value(frame.function, name)) is UNDEFINED:
            suggestion = suggest_name(name, [*frame.variables, *frame.function.__globals__])
            raise UnsupportedCodeError(f"`{name}` is not defined.{suggestion}")
        return read_constant(value, name)

    def _read_attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, Record):
            if name in owner.attributes:
                return read_constant(owner.attributes[name], f"{owner.name}.{name}")
            match owner.class_attributes.get(name):
                case property(fget=FunctionType() as getter):
                    return self._call_and_return(getter, [owner], {})
                case FunctionType() as method:
                    return BoundMethod(method, owner)
                case class_constant if name in owner.class_attributes:
                    return read_constant(class_constant, f"{owner.name}.{name}")
            suggestion = suggest_name(name, owner.attributes)
            raise UnsupportedCodeError(
                f"`{owner.name}` has no `{name}`.{suggestion} {owner.get_remedy(name)}"
            )
        if owner is math or self._importer.is_private(owner):
            if name not in vars(owner):
                suggestion = suggest_name(name, vars(owner))
                raise UnsupportedCodeError(f"The module has no `{name}`.{suggestion}")
            return read_constant(vars(owner)[name], name)
        if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
            return read_constant(getattr(owner, name), name)
        if isinstance(owner, ModuleType):
            raise UnsupportedCodeError(
                f"`{owner.__name__}.{name}` is not supported in a rule. Use the functions of "
                "`math`, or assign a constant at the top level of the file."
            )
        raise UnsupportedCodeError(f"`.{name}` is not supported for {describe_type(owner)}.")

    def _read_item(self, container: object, index: object) -> object:
        if not isinstance(container, tuple | list | dict):
            raise UnsupportedCodeError(f"Cannot index {describe_type(container)}.")
        if not isinstance(index, Node | Choice):
            if isinstance(index, tuple):
                index = tuple(map(self._get_fixed_value, index))
            try:
                return read_constant(container[unwrap_number(index)], "item")  # type: ignore[call-overload]
            except (LookupError, TypeError, ValueError) as error:
                raise EvaluationError(f"{type(error).__name__}: {error}.") from None
        if isinstance(container, dict):
            keys = self._get_items(list(container))
        elif is_integer(index):
            keys = self._get_items(range(-len(container), len(container)))
        else:
            raise UnsupportedCodeError("An index must be an integer. Use `int(x)`.")
        options = [
            (condition, self._read_item(container, key))
            for key in keys
            if (condition := self.operations.compare_values(operator.eq, index, key)) is not False
        ]
        if not options:
            raise EvaluationError("The index or key is not in the container.")
        is_missing = self.graph.negate_condition(
            self.graph.join_with_or(*(option[0] for option in options))
        )
        self.add_check(is_missing, "The index or key is not in the container.")
        return self.operations.select_first(options)

    def _call_and_return(
        self, function: FunctionType, arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> object:
        call_location = self.location
        result = self.call_function(function, arguments, keywords)
        self.location = call_location
        return result

    def _evaluate_call(self, node: ast.Call) -> object:
        function = self._evaluate_expression(node.func)
        arguments = [self._evaluate_expression(argument) for argument in node.args]
        keywords = {
            item.arg or "**": self._evaluate_expression(item.value) for item in node.keywords
        }
        if isinstance(function, BoundMethod):
            return self._call_and_return(
                function.function, [function.instance, *arguments], keywords
            )
        if isinstance(function, FunctionType):
            return self._call_and_return(function, arguments, keywords)
        if keywords:
            raise UnsupportedCodeError("Only the rule's own functions take keyword arguments.")
        if (
            function is len
            and len(arguments) == 1
            and isinstance(arguments[0], tuple | list | dict)
        ):
            return len(arguments[0])
        if function is range:
            return self.operations.apply_function(range, *map(self._get_fixed_value, arguments))
        is_math = isinstance(function, BuiltinFunctionType) and function.__self__ is math
        if callable(function) and (is_math or function in NUMERIC_BUILTINS):
            return self.operations.apply_function(function, *arguments)
        raise UnsupportedCodeError(
            f"`{ast.unparse(node.func)}` is not supported. A rule can call its own functions, "
            "those of `math`, and abs, bool, float, int, len, max, min, pow, range and round."
        )
