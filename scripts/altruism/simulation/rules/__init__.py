"""What a rule declares, and the loading of rule files.

`importing` runs the files, `schema` validates their declarations, `subset` checks their syntax, and
`dependencies` describes all that they can read, for the cell key. `loading` combines these.
"""

from altruism.simulation.rules.declarations import AgentType
from altruism.simulation.rules.importing import SourceFile
from altruism.simulation.rules.loading import Rule, load_rule

__all__ = ["AgentType", "Rule", "SourceFile", "load_rule"]
