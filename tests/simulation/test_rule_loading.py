"""Loading a rule file: its imports, its digest and its declarations."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

import altruism
from altruism import AltruismError
from altruism.simulation import rule as paper
from altruism.simulation.rules import load_rule

EXAMPLES = Path(__file__).parents[2] / "studies/rules"
GIFT_RULE = "{}\ndef compute_gift(agent, draws, model):\n    return {}\n"
PARAMETERS = "import altruism\nclass Parameters(altruism.Parameters):\n    {}\n"


def write_files(directory, files):
    """Write each file, and return the path of the first."""
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / next(iter(files))


def get_gift(rule):
    return rule.functions["compute_gift"](None, None, None)


def test_distributed_rule_is_the_paper_rule():
    # After a deliberate change of the model, update PAPER_RULE_DIGEST.
    assert load_rule().is_paper_rule, load_rule().digest
    assert load_rule() is load_rule("")
    assert load_rule().parameter_class is altruism.Parameters


def test_loading_and_specializing_import_no_heavy_library():
    code = (
        "import sys; from altruism.simulation.rules import load_rule\n"
        "from altruism.simulation.compiler.program import build_program\n"
        "rule = load_rule(sys.argv[1]); build_program(rule, rule.parameter_class()).game\n"
        "assert not {'llvmlite', 'numpy', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run(
        [sys.executable, "-c", code, EXAMPLES / "reciprocator.py"],
        check=True,
        cwd=Path(altruism.__file__).parents[1],
    )


@pytest.mark.parametrize(
    ("statement", "expression", "helper_path"),
    [
        ("from helper import GIFT", "GIFT", "helper.py"),
        ("import helper", "helper.GIFT", "helper.py"),
        ("lazy from helper import GIFT", "GIFT", "helper.py"),
        ("from helper import get_gift", "get_gift()", "helper.py"),
        ("from helper import *", "get_gift()", "helper.py"),
        ("import library.helper", "library.helper.get_gift()", "library/helper.py"),
        ("from library import helper", "helper.GIFT", "library/helper.py"),
        ("from package import GIFT", "GIFT", "package/helper.py"),
        ("import elsewhere", "elsewhere.GIFT", "../on_path/elsewhere.py"),
    ],
)
def test_edit_of_an_imported_file_takes_effect(
    tmp_path, monkeypatch, statement, expression, helper_path
):
    helper = "GIFT = {}\ndef get_gift():\n    return GIFT\n"
    monkeypatch.syspath_prepend(tmp_path / "on_path")
    files = {
        "mine.py": GIFT_RULE.format(statement, expression),
        "package/__init__.py": "from .helper import GIFT",
        helper_path: helper.format(0.1),
    }
    path = write_files(tmp_path / "rules", files)
    first = load_rule(path)
    assert load_rule(path) is first
    write_files(tmp_path / "rules", {helper_path: helper.format(0.2)})
    second = load_rule(path)
    assert (get_gift(first), get_gift(second)) == (0.1, 0.2)
    assert first.digest != second.digest
    assert second.sources[0].name == "mine.py"
    assert helper.format(0.2) in [source.text for source in second.sources]


@pytest.mark.parametrize(
    "statement",
    [
        "from pathlib import Path\nGIFT = float(Path(__file__).with_name('gift.txt').read_text())",
        "with open(__file__.replace('mine.py', 'gift.txt')) as file: GIFT = float(file.read())",
        "import numpy\nGIFT = numpy.loadtxt(__file__.replace('mine.py', 'gift.txt')).mean()",
    ],
)
def test_constant_from_a_data_file_is_in_the_digest(tmp_path, statement):
    files = {"mine.py": GIFT_RULE.format(statement, "GIFT"), "gift.txt": "0.1"}
    first = load_rule(write_files(tmp_path / "a", files))
    assert load_rule(write_files(tmp_path / "b", files)).digest == first.digest
    (tmp_path / "a/gift.txt").write_text("0.2")
    second = load_rule(first.path)
    assert get_gift(second) == 0.2
    assert second.digest != first.digest


def test_files_with_the_same_names_do_not_mix(tmp_path):
    text = GIFT_RULE.format("import helper", "helper.GIFT")
    rules = [
        load_rule(write_files(tmp_path / name, {"mine.py": text, "helper.py": f"GIFT = {name}"}))
        for name in ("0.1", "0.2")
    ]
    assert [get_gift(rule) for rule in rules] == [0.1, 0.2]
    assert "helper" not in sys.modules


def test_digest_ignores_comments_annotations_and_the_file_name(tmp_path):
    text = (EXAMPLES / "loss_aversion.py").read_text()
    edited = "# A comment.\n" + text.replace(
        "gift, draws, model):", 'gift: float, draws, model):\n    "Doc."'
    )
    rule = load_rule(write_files(tmp_path, {"other name.py": edited}))
    assert rule.digest == load_rule(EXAMPLES / "loss_aversion.py").digest
    assert not rule.is_paper_rule


@pytest.mark.parametrize(
    "template",
    [
        GIFT_RULE.format("TABLE = {'a': [@]}", "TABLE['a'][0]"),
        GIFT_RULE.format("def get(value=@):\n    return value", "get()"),
        GIFT_RULE.format("def make(x):\n    return lambda: x\nget = make(@)", "get()"),
        GIFT_RULE.format(PARAMETERS.format("gift: float = @"), "model.gift"),
        GIFT_RULE.format(PARAMETERS.format("def get(self):\n        return @"), "model.get()"),
        "from altruism.simulation import rule\nrule.compute_stimulus = lambda gift, a: @",
        "AGENT_TYPES = {'envious': ('envious_share', None, @)}",
        "AGENT_STATE = {'memory': @}",
    ],
)
def test_digest_covers_each_way_to_reach_a_value(tmp_path, template):
    digests = {
        load_rule(write_files(tmp_path, {"mine.py": template.replace("@", value)})).digest
        for value in ("0.1", "0.2")
    }
    assert len(digests) == 2
    assert paper.compute_stimulus(1, 0) == 1
    assert load_rule().is_paper_rule


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def compute_gift(agent, draws, model)\n    return 0", "line 1: expected ':'"),
        ("\nimport no_such_module", "line 2, in <module>: ModuleNotFoundError"),
        ("X = 1 / 0", "line 1, in <module>: ZeroDivisionError"),
        ("def compute_gift(agent):\n    return 0", r"def compute_gift\(agent, draws, model\)"),
        ("def update_recipent(agent, gift, draws, model): pass", "Did you mean `update_recipient`"),
        ("def compute_stimulus(gift, aspiration):\n    return 0", "has no effect"),
        ("ENVIOUS_CAP = 0.4", "has no effect"),
        ("def update_proposer(agent, gift, draws, model): pass", "line 1.*nothing calls it"),
        ("def respond(proposer, offer, draws, model): pass", "nothing calls it"),
        ("def choose_offer(agent, draws, model): pass", "nothing calls it"),
        (PARAMETERS.format("def compute_gift(agent, draws, model): pass"), "at the top level"),
        (PARAMETERS.format("def apply_events(self): pass"), "overrides the built-in"),
        (GIFT_RULE.format("import random\nX = random.random()", "X"), "new value each time"),
        ("RANDOM_DRAWS = {'shock': 'gaussian'}", "'normal' or 'uniform'"),
        ("RANDOM_DRAWS = ['shock']", "not a dictionary"),
        ("AGENT_STATE = {'donation': 0.0}", "reserved"),
        ("AGENT_STATE = {'memory': float('nan')}", r"AGENT_STATE\['memory'\]"),
        ("AGENT_TYPES = {'saint': ('saint_share', None, 1)}", "saint_share: float = 0.0"),
        ("class Parameters:\n    weight: float = 1", r"Parameters\(altruism.Parameters\)"),
        (PARAMETERS.format("weight: float"), "needs a default"),
        (PARAMETERS.format("weight = 1.0"), "line 2.*annotat"),
        (PARAMETERS.format("weight: float = 'heavy'"), "default value of weight"),
        (PARAMETERS.format("weights: list[float] = [1.0]"), "float, int, bool, str or Literal"),
        (PARAMETERS.format("step: int = 1"), "reserved"),
        (PARAMETERS.format("noise: float = 0.1"), "built-in parameter noise"),
    ],
)
def test_invalid_file_is_refused_with_its_name_and_a_remedy(tmp_path, text, expected):
    with pytest.raises(AltruismError, match=expected) as error:
        load_rule(write_files(tmp_path, {"mine.py": text}))
    assert "mine.py" in str(error.value)
    assert len(str(error.value).splitlines()) <= 4


def test_copy_of_the_paper_rule_can_leave_a_function_unused(tmp_path):
    text = (
        Path(paper.__file__).read_text().replace("bound_donation(donation, aspiration)", "donation")
    )
    assert load_rule(write_files(tmp_path, {"mine.py": text})).digest != load_rule().digest


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(AltruismError, match=r"Cannot read the rule file .*absent\.py"):
        load_rule(tmp_path / "absent.py")


def test_file_with_a_byte_order_mark_and_windows_line_endings_loads(tmp_path):
    text = GIFT_RULE.format("# δ", 0.25).replace("\n", "\r\n")
    (tmp_path / "mine.py").write_bytes(text.encode("utf-8-sig"))
    assert get_gift(load_rule(tmp_path / "mine.py")) == 0.25


def test_own_parameters_are_validated_as_built_in_ones_are(tmp_path):
    fields = "weight: float = 0\n    count: int = 1\n    form: Literal['a', 'b'] = 'a'"
    header = "from __future__ import annotations\nfrom typing import Literal\n"
    rule = load_rule(write_files(tmp_path, {"mine.py": header + PARAMETERS.format(fields)}))
    parameters = rule.parameter_class(weight="-0.0", count="1e3")
    assert (repr(parameters.weight), parameters.non_default_values) == ("0.0", {"count": 1000})
    for invalid in ({"weight": "nan"}, {"weight": True}, {"count": 1.5}, {"form": "c"}):
        with pytest.raises(ValidationError):
            rule.parameter_class(**invalid)


def test_own_agent_type_is_counted_and_its_share_is_checked():
    rule = load_rule(EXAMPLES / "reciprocator.py")
    parameters = rule.parameter_class(reciprocator_share=0.2, free_rider_share=1e-6)
    assert rule.count_agent_types(parameters) == (799, 0, 1, 0, 200)
    with pytest.raises(ValidationError, match=r"envious_share, reciprocator_share give 500 \+ 600"):
        rule.parameter_class(reciprocator_share=0.6, envious_share=0.5)
    with pytest.raises(ValidationError, match="less than or equal to 1"):
        rule.parameter_class(memory_decay=2)


def test_pickled_rule_is_refused_after_an_edit(tmp_path):
    rule = load_rule(write_files(tmp_path, {"mine.py": GIFT_RULE.format("", 0.1)}))
    pickled = pickle.dumps(rule)
    assert pickle.loads(pickled) is rule
    rule.path.write_text(GIFT_RULE.format("", 0.2))
    with pytest.raises(AltruismError, match="changed during the run"):
        pickle.loads(pickled)
