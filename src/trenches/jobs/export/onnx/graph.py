"""Collects the nodes and constants of an ONNX graph. A value is known by its name."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

OUTPUT = "probability"
FLOAT = TensorProto.FLOAT
DOUBLE = TensorProto.DOUBLE
INTEGER = TensorProto.INT64
TEXT = TensorProto.STRING
_ML, _ML_OPSET, _IR_VERSION = "ai.onnx.ml", 2, 9
_OPSET, _OPSET_WITH_WORDS = 18, 20

Operand = str | float | np.ndarray
"""A value's name, or a constant. A Python float is a double, and an integer an int64."""


class Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._numbers = itertools.count()
        self._opset = _OPSET
        self.nbytes = 0
        """About the size of its file."""

    def input(self, name: str, kind: int) -> str:
        """Add an input of shape [N]."""
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["N"]))
        return name

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        inputs, name = list(map(self._value, operands)), self._name()
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def cast(self, value: str, kind: int) -> str:
        return self.op("Cast", value, to=kind)

    def summed(self, value: str, *axes: int, keep: bool = True) -> str:
        return self.op("ReduceSum", value, np.array(axes), keepdims=int(keep))

    def clipped(self, value: str, low: Operand, high: Operand) -> str:
        return self.op("Min", self.op("Max", value, low), high)

    def looked_up(self, value: str, keys: Sequence[str | int], found: Sequence[int]) -> str:
        """Return what each text or integer stands for, and 0 for an unknown one. `keys` has some."""
        kind = "keys_strings" if isinstance(keys[0], str) else "keys_int64s"
        attributes = {kind: keys, "values_int64s": found, "default_int64": 0}
        name = self.op("LabelEncoder", value, domain=_ML, **attributes)
        self.nbytes += self._nodes[-1].ByteSize()
        return name

    def words(self, name: str, separator: str | None) -> str:
        """Return the words of an input as [N, W], padded with empty texts."""
        self._opset, found = _OPSET_WITH_WORDS, self._name()
        node = helper.make_node(
            "StringSplit", [name], [found, self._name()], delimiter=separator or " "
        )
        self._nodes.append(node)
        return found

    def finished(self, probability: str) -> Any:
        """Return the model, whose output is an [N, 1] value made [N]."""
        self._nodes.append(
            helper.make_node("Squeeze", [probability, self._value(np.array([1]))], [OUTPUT])
        )
        output = helper.make_tensor_value_info(OUTPUT, DOUBLE, ["N"])
        return helper.make_model(
            helper.make_graph(self._nodes, "trenches", self._inputs, [output], self._constants),
            opset_imports=[
                helper.make_opsetid("", self._opset),
                helper.make_opsetid(_ML, _ML_OPSET),
            ],
            ir_version=_IR_VERSION,
            producer_name="Trenches",
        )

    def _name(self) -> str:
        return f" {next(self._numbers)}"  # No column's name starts with a space.

    def _value(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array, name = np.asarray(operand), self._name()
        self._constants.append(numpy_helper.from_array(array, name))
        self.nbytes += array.nbytes
        return name
