"""Runs an operator on DTensors: chooses how to shard the call by its rule, and calls it on each rank's shards.

PyTorch's register_sharding would not do. It never redistributes a keyword argument, and it does redistribute a tensor
that is written, whose copy then takes the write.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.utils._pytree import tree_map_only

from ._errors import InvalidArgumentError
from ._frameworks import Tensor
from ._sharding_rules import RULES, Rule

Letters = Sequence[str]
"""For each dimension of the mesh, the letter that is sharded over it, or an empty string."""


def _dimensions(labels: str, rank: int) -> dict[str, int]:
    return {letter: d for d, letter in zip(reversed(range(rank)), reversed(labels), strict=False) if letter != "."}


class _Operand:
    def __init__(self, tensor: Tensor, mesh: Any, labels: str, is_written: bool) -> None:
        if not isinstance(tensor, DTensor):
            tensor = DTensor.from_local(tensor, mesh, [Replicate()] * mesh.ndim, run_check=False)
        self.tensor, self.is_written = tensor, is_written
        labelled = _dimensions(labels, tensor.dim()).items()
        self.dimensions = {letter: d for letter, d in labelled if tensor.shape[d] != 1}  # the others are broadcast

    def placement(self, letter: str) -> Any:
        return Shard(self.dimensions[letter]) if letter in self.dimensions else Replicate()

    def bytes_to_move(self, axis: int, letter: str) -> Any:
        current = self.tensor.placements[axis]
        if current == self.placement(letter):
            return 0
        if self.is_written:
            return None
        return 0 if current.is_replicate() else self.tensor.numel() * self.tensor.element_size()

    def local(self, letters: Letters) -> Tensor:
        wanted = tuple(map(self.placement, letters))
        moved = self.tensor if wanted == self.tensor.placements else self.tensor.redistribute(placements=wanted)
        return moved.to_local()


class _ShardedCall:
    def __init__(self, operator: Any, given: dict[str, Any]) -> None:
        self.name, self.given = operator.overloadpacket.__name__, given
        meshes = [value.device_mesh for value in given.values() if isinstance(value, DTensor)]
        self.mesh = meshes[0]
        if any(mesh != self.mesh for mesh in meshes):
            raise InvalidArgumentError(f"{self.name}: the DTensors must be on one mesh, but are on {set(meshes)}")
        self.rule = RULES[self.name](given) if self.name in RULES else Rule()
        written = {parameter.name for parameter in operator._schema.arguments if parameter.is_write}
        self.operands = {
            name: _Operand(value, self.mesh, self.rule.inputs.get(name, ""), name in written)
            for name, value in given.items()
            if isinstance(value, torch.Tensor)
        }
        self.letters: list[str] = []
        for axis in range(self.mesh.ndim):
            self.letters.append(self._choose(axis))

    def _extents(self, letter: str) -> list[int]:
        return [one.tensor.shape[one.dimensions[letter]] for one in self.operands.values() if letter in one.dimensions]

    def _axes(self, letter: str) -> list[int]:
        return [axis for axis, chosen in enumerate(self.letters) if chosen == letter]

    def _is_summed(self, letter: str) -> bool:
        return bool(letter and self.rule.results) and letter not in self.rule.results[0]

    def _can_shard(self, letter: str, axis: int) -> bool:
        """Extents that differ, as those of GQA's heads do, stay in proportion only if the shards are even."""
        ways, extents = math.prod(map(self.mesh.size, [*self._axes(letter), axis])), self._extents(letter)
        may_be_uneven = letter not in self.rule.offsets and all(extent == extents[0] for extent in extents)
        return letter not in self.rule.whole and (may_be_uneven or all(extent % ways == 0 for extent in extents))

    def _choose(self, axis: int) -> str:
        """Of the letters that some tensor is sharded by already, the one that moves the least."""
        operands = self.operands.values()
        held = {key for one in operands for key in one.dimensions if one.tensor.placements[axis] == one.placement(key)}
        costs = {
            letter: [one.bytes_to_move(axis, letter) for one in operands]
            for letter in [*sorted(key for key in held if self._can_shard(key, axis)), ""]
        }
        possible = [letter for letter, cost in costs.items() if not any(moved is None for moved in cost)]
        if not possible:
            written = (f"{name} is {one.tensor.placements}" for name, one in self.operands.items() if one.is_written)
            raise InvalidArgumentError(
                f"{self.name} cannot write in place where {' and '.join(written)}; replicate what it writes, or shard "
                "both caches by their heads"
            )
        return min(possible, key=lambda letter: sum(costs[letter]))

    def local_arguments(self) -> dict[str, Any]:
        local = self.given | {name: one.local(self.letters) for name, one in self.operands.items()}
        coordinates = self.mesh.get_coordinate()
        for axis, letter in enumerate(self.letters):
            if self._is_summed(letter) and coordinates[axis] > 0:
                for name in self.rule.addends:
                    if name not in self.operands or letter not in self.operands[name].dimensions:
                        local.pop(name, None)
        for letter, (option, implied) in self.rule.offsets.items():
            if letter in self.letters:
                first, extent = local.get(option, 0), self._extents(letter)[0]
                for axis in self._axes(letter):
                    extent //= self.mesh.size(axis)
                    first += extent * coordinates[axis]
                local = {**implied, **local, option: first}
        return local

    def result(self, local: Tensor, position: int) -> Tensor:
        dimensions = _dimensions(self.rule.results[position] if self.rule.results else "", local.dim())
        shape, placements = list(local.shape), []
        for letter in self.letters:
            if letter in dimensions:
                shape[dimensions[letter]] = max(self._extents(letter))
            placements.append(
                Shard(dimensions[letter]) if letter in dimensions else Partial() if letter else Replicate()
            )
        strides, step = [0] * len(shape), 1
        for d in reversed(range(len(shape)) if local.is_contiguous() else local.dim_order()):
            strides[d], step = step, step * shape[d]
        return DTensor.from_local(
            local, self.mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(strides)
        )


def _sharded_like(gradient: Tensor, like: Tensor | None) -> Tensor:
    if not isinstance(like, DTensor):
        return gradient if like is None else gradient.to_local()
    return gradient.redistribute(placements=[Replicate() if one.is_partial() else one for one in like.placements])


def _dispatch(_kind: type, operator: Any, _types: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    names = (parameter.name for parameter in operator._schema.arguments)
    given = {
        name: value for name, value in (*zip(names, arguments, strict=False), *options.items()) if value is not None
    }
    # Autograd is above this, and DTensor cannot redistribute what requires gradients below it.
    given = tree_map_only(torch.Tensor, lambda one: one.detach() if one.requires_grad else one, given)
    listed = {f"tensors[{i}]": tensor for i, tensor in enumerate(given.get("tensors", ()))}
    call = _ShardedCall(operator, given | listed)
    if call.name.startswith("sample") and "seed" not in given:
        raise InvalidArgumentError(f"{call.name} of a DTensor needs a seed, or the ranks would draw different tokens")
    local = call.local_arguments()
    if listed:
        local["tensors"] = [local.pop(name) for name in listed]
    results = operator(**local)
    if isinstance(results, list):  # gradients, each of which gets its input's sharding
        gradients = (call.result(one, 0) for one in results)
        inputs = (given.get(name) for name in given.get("wrt") or [""] * len(results))
        return [_sharded_like(gradient, like) for gradient, like in zip(gradients, inputs, strict=True)]
    if isinstance(results, tuple):
        return tuple(map(call.result, results, range(len(results))))
    return None if results is None else call.result(results, 0)


def register(library: Any, names: Iterable[str]) -> None:
    for name in names:
        torch.library.register_torch_dispatch(f"tilemint::{name}", DTensor, _dispatch, lib=library)
