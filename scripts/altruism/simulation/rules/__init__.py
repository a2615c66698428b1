"""Load a rule that is written in Python, and compile it or refuse it.

`loading` imports the files and checks the declarations. For each cell, `tracing` turns the entry
points into a `graph` of operations, `codegen` turns that into vector LLVM IR, and `compiler` builds
machine code, which `verification` compares with the interpreted rule. Only these last three
import llvmlite or NumPy.
"""

from altruism.simulation.rules.declarations import AgentType
from altruism.simulation.rules.importing import SourceFile
from altruism.simulation.rules.loading import Rule, load_rule
from altruism.simulation.rules.program import BlockFunction, RuleProgram

__all__ = ["AgentType", "BlockFunction", "Rule", "RuleProgram", "SourceFile", "load_rule"]
