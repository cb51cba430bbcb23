"""A model as a list of statements that can be edited and printed again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

DECLARATION = re.compile(
    r"(?P<kind>data|param|latent|let|output|observe) (?P<name>\w+)(?:\[(?P<axes>[^\]]*)\])?"
    r"(?:: (?P<type>\w+))?(?: = (?P<value>[^~]*?))?(?: ~ (?P<law>.*?))?(?: where (?P<where>.*))?"
)


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.function}({', '.join(self.arguments)})"

    def with_argument(self, place: int, text: str) -> "Call":
        return Call(self.function, (*self.arguments[:place], text, *self.arguments[place + 1 :]))


def parse_call(text: str) -> Call | None:
    """The function and arguments of a text that is one call, and nothing more."""
    match = re.fullmatch(r"(\w+)\((.*)\)", text)
    if not match:
        return None
    arguments, depth = [""], 0
    for letter in match[2]:
        depth += (letter in "([") - (letter in ")]")
        if depth < 0:
            return None
        if letter == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += letter
    return Call(match[1], tuple(argument.strip() for argument in arguments))


@dataclass(frozen=True)
class Statement:
    """A declaration in its parts. Any other statement has its kind, and the rest as `value`."""

    kind: str
    name: str = ""
    axes: tuple[str, ...] = ()
    type: str = ""
    value: str = ""
    law: Call | None = None
    where: str = ""

    def __str__(self) -> str:
        if not self.name:
            return f"{self.kind} {self.value}"
        head = f"{self.name}[{', '.join(self.axes)}]" if self.axes else self.name
        parts = {": ": self.type, " = ": self.value, " ~ ": self.law, " where ": self.where}
        return f"{self.kind} {head}" + "".join(f"{mark}{part}" for mark, part in parts.items() if part)

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(axis.split()[-1] for axis in self.axes)

    @property
    def is_function(self) -> bool:
        return self.law is not None and self.law.function == "gp"

    def uses(self, name: str) -> bool:
        return re.search(rf"\b{name}\b", f"{self.value} {self.law} {self.where}") is not None


def parse_statement(text: str) -> Iterator[Statement]:
    kind, rest = text.split(" ", 1)
    if kind == "dim":
        names, _, size = rest.partition(" = ")
        yield from (Statement("dim", name, value=size) for name in names.split(", "))
    elif match := DECLARATION.fullmatch(text):
        part = match.groupdict("")
        axes = tuple(part["axes"].split(", ")) if part["axes"] else ()
        law = parse_call(part["law"])
        yield Statement(kind, part["name"], axes, part["type"], part["value"], law, part["where"])
    else:
        yield Statement(kind, value=rest)


@dataclass(frozen=True)
class Model:
    statements: tuple[Statement, ...]

    @staticmethod
    def parse(text: str) -> "Model":
        """Reads what `tacit fmt` writes, where a statement's later lines are indented or close a brace."""
        texts: list[str] = []
        for line in re.sub(r" *#.*", "", text).splitlines():
            if line.startswith((" ", "}")):
                texts[-1] += f"\n{line}" if "{" in texts[-1] else f" {line.strip()}"
            elif line:
                texts.append(line)
        return Model(tuple(statement for text in texts for statement in parse_statement(text)))

    def __str__(self) -> str:
        return "".join(f"{statement}\n" for statement in self.statements)

    def __getitem__(self, name: str) -> Statement:
        """The declaration of a name."""
        return next(s for s in self.statements if s.name == name and s.kind != "observe")

    def of(self, *kinds: str) -> list[Statement]:
        return [statement for statement in self.statements if statement.kind in kinds]

    def users(self, name: str) -> list[Statement]:
        return [statement for statement in self.statements if statement.uses(name)]

    def adding(self, *lines: str) -> "Model":
        return Model(self.statements + Model.parse("\n".join(lines)).statements)

    def swapping(self, old: Statement, *new: Statement) -> "Model":
        place = self.statements.index(old)
        return Model((*self.statements[:place], *new, *self.statements[place + 1 :]))

    def with_law(self, old: Statement, law: Call) -> "Model":
        return self.swapping(old, replace(old, law=law))

    def without_unused(self) -> "Model":
        """Drops the unknowns that nothing reads, and then those that only they read."""
        for unknown in self.of("param", "latent"):
            if not self.users(unknown.name):
                return self.swapping(unknown).without_unused()
        return self
