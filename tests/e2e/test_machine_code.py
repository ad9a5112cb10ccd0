"""What nvcc makes of the kernels that a step's time goes to, for each GPU in the build."""

import re

import machine_code
import pytest
from harness import BUILD_DIR
from machine_code import count

WIDE_LOAD = r"LDG\S*\.128"

# The instructions of each kernel, and those that it gains from sm_80 on.
HOT_KERNELS = {
    "advance_strips": ([WIDE_LOAD], ["LDGSTS"]),
    "attend_spans": ([WIDE_LOAD, "HMMA"], [r"HMMA\.16816", "LDGSTS"]),
    "attend_to_picture": ([WIDE_LOAD, "HMMA", "LDSM"], [r"HMMA\.16816"]),
    "convolve_rows": ([WIDE_LOAD], []),
    "multiply_floats": ([WIDE_LOAD, "FFMA"], []),
    "multiply_halves": ([WIDE_LOAD, "HMMA"], [r"HMMA\.16816"]),
    "multiply_integers": (["IMMA", "LDSM"], [r"IMMA\.168(16|32)", "LDGSTS"]),
    "multiply_split": (["IMMA", "LDSM"], [r"IMMA\.168(16|32)", "LDGSTS"]),
    "multiply_token": ([WIDE_LOAD, "IDP", "HMMA"], [r"HMMA\S*BF16"]),
    "normalise_rows": ([WIDE_LOAD], []),
    "prepare_rows": ([], []),
    "store_heads": ([], []),
}


@pytest.fixture(scope="module")
def kernels():
    if not re.search(r"^TERND_CUDA:\w+=ON$", (BUILD_DIR / "CMakeCache.txt").read_text(), re.M):
        pytest.skip("this build has no CUDA")
    tools = machine_code.find_tools()
    assert tools, "tests/requirements.txt has the packages with cuobjdump and nvdisasm"
    return machine_code.read_kernels(BUILD_DIR / "kernels/cuda/libternd_cuda.a", tools)


def named(kernels, name):
    found = [kernel for kernel in kernels if kernel.name.split("<")[0] == name]
    assert {kernel.target for kernel in found} == {kernel.target for kernel in kernels} != set()
    return found


@pytest.mark.parametrize("name", HOT_KERNELS)
def test_it_spills_nothing_and_uses_no_local_memory(kernels, name):
    assert [str(kernel) for kernel in named(kernels, name) if count(kernel.code, "LDL|STL")] == []


@pytest.mark.parametrize("name", HOT_KERNELS)
def test_it_has_the_intended_instructions(kernels, name):
    everywhere, from_ampere = HOT_KERNELS[name]
    missing = [
        f"{kernel}: {pattern}"
        for kernel in named(kernels, name)
        for pattern in everywhere + (from_ampere if kernel.target >= 80 else [])
        if not count(kernel.code, pattern)
    ]
    assert missing == []


def ternary_loops(kernel):
    """They mask two bits of each byte, and a turn has four loads of 16 bytes and 256 products."""
    return [
        loop
        for loop in kernel.innermost_loops()
        if (count(loop, WIDE_LOAD), count(loop, "IDP")) == (4, 64)
        and any("0xc0c0c0c0" in instruction.operands for instruction in loop)
    ]


def test_the_ternary_decode_loops_take_at_most_4_instructions_for_a_byte_of_weights(kernels):
    for kernel in named(kernels, "multiply_token"):
        costs = [len(loop) / 64 for loop in ternary_loops(kernel)]
        assert len(costs) == 3, f"{kernel} should have one for blocks of 64, 128 and 256 weights"
        assert max(costs) <= 4, str(kernel)


def test_a_ternary_loop_starts_its_loads_together(kernels):
    """Spread among the products, they would wait for one another."""
    for kernel in named(kernels, "multiply_token"):
        for loop in ternary_loops(kernel):
            loads = [i for i, each in enumerate(loop) if re.match(WIDE_LOAD, each.opcode)]
            assert count(loop[loads[0] : loads[-1]], "IDP") == 0, str(kernel)


def test_delta_net_loads_its_taps_without_branching(kernels):
    """Four taps and four inputs of the head that a warp convolves, which it waits for once."""
    for kernel in named(kernels, "advance_strips") + named(kernels, "convolve_rows"):
        stretches = " ".join(instruction.opcode for instruction in kernel.code).split("BRA")
        assert max(len(re.findall(WIDE_LOAD, each)) for each in stretches) >= 8, str(kernel)


def test_no_kernel_touches_global_memory_before_it_waits_for_the_launch_before(kernels):
    """The compiler is free to move a load that it takes for one of constant memory."""
    early = [kernel for kernel in kernels if kernel.target >= 90]
    if not early:
        pytest.skip("launches start early only from sm_90")

    def before_wait(kernel):
        return kernel.code[: [each.opcode for each in kernel.code].index("ACQBULK")]

    assert not [str(each) for each in early if count(before_wait(each), "LDG|STG|ATOMG|RED")]
