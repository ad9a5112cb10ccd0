"""Reads the machine code that nvcc has put into a library, with NVIDIA's cuobjdump."""

import importlib.util
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

SECTION = re.compile(r"code for sm_(\d+)(.*?)(?=code for sm_|\Z)", re.DOTALL)
FUNCTION = re.compile(r"Function : (\S+)(.*?)(?=Function : |\Z)", re.DOTALL)
INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?\w+\s+)?([\w.]+)\s*([^;]*);")
BRANCH_TARGET = re.compile(r"0x([0-9a-f]+)\s*$")


@dataclass(frozen=True)
class Instruction:
    address: int
    opcode: str  # with its modifiers, such as LDG.E.128
    operands: str


def count(code: list[Instruction], pattern: str) -> int:
    """Of the instructions whose opcodes start with the regular expression."""
    return sum(re.match(pattern, instruction.opcode) is not None for instruction in code)


@dataclass(frozen=True)
class Kernel:
    name: str  # with its template's arguments
    target: int
    code: list[Instruction]

    def __str__(self) -> str:
        return f"{self.name} for sm_{self.target}"

    def innermost_loops(self) -> list[list[Instruction]]:
        """Each runs from the target of a backward branch to the branch."""
        spans = []
        for instruction in self.code:
            target = BRANCH_TARGET.search(instruction.operands)
            if instruction.opcode.startswith("BRA") and target:
                spans.append(range(int(target[1], 16), instruction.address + 1))
        loops = [span for span in spans if len(span) > 1]
        return [
            [instruction for instruction in self.code if instruction.address in loop]
            for loop in loops
            if not any(other != loop and other[0] in loop and other[-1] in loop for other in loops)
        ]


def find_tools() -> Path | None:
    """The folder in which NVIDIA's Python packages put cuobjdump and nvdisasm."""
    package = importlib.util.find_spec("nvidia")
    folders = package.submodule_search_locations if package else None
    found = [tool for folder in folders or [] for tool in Path(folder).glob("*/bin/cuobjdump")]
    return found[0].parent if found else None


def plain_name(symbol: str) -> str:
    text = subprocess.check_output(["c++filt", "--no-params", symbol], text=True)
    return re.sub(r"(\w+|\(anonymous namespace\))::", "", text.strip())


def read_kernels(library: Path, tools: Path) -> list[Kernel]:
    environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}"}
    listing = subprocess.check_output(["cuobjdump", "-sass", library], text=True, env=environment)
    return [
        Kernel(
            plain_name(symbol),
            int(target),
            [Instruction(int(at, 16), *rest) for at, *rest in INSTRUCTION.findall(body)],
        )
        for target, section in SECTION.findall(listing)
        for symbol, body in FUNCTION.findall(section)
    ]
