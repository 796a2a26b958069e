"""Pulumi's provider protocol, as a few methods on plain data."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct
from google.rpc.status_pb2 import Status
from pulumi.runtime.proto import plugin_pb2, provider_pb2

from kilonode.core.findings import Finding
from kilonode.offline.cloud import Cloud, Properties


class Refused(Exception):
    """The real provider, or the service behind it, would fail with these reasons."""


class Unfinished(Refused):
    """The service took the write, and it then failed. The resource exists, and the engine keeps it in the state."""

    def __init__(self, resource_id: str, outputs: Properties, *reasons: str) -> None:
        super().__init__(*reasons)
        self.id, self.outputs = resource_id, outputs


@dataclass(frozen=True)
class Urn:
    type: str
    name: str

    @classmethod
    def parse(cls, urn: str) -> "Urn":
        _, _, types, name = urn.split("::", 3)
        return cls(types.rpartition("$")[2], name)


@dataclass(frozen=True)
class Difference:
    changes: list[str] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)
    delete_first: bool = False


class BaseProvider:
    """Secrets arrive as plain values: the engine marks the outputs that match a secret input."""

    rule = "provider-refuses"

    def __init__(self, version: str, cloud: Cloud, planned: Cloud, refusals: list[Finding]) -> None:
        self.version = version
        self.cloud = cloud
        self.planned = planned
        self.config: Properties = {}
        self._refusals = refusals

    def diff_config(self, old: Properties, new: Properties) -> Difference:
        return Difference()

    def invoke(self, token: str, arguments: Properties) -> Properties:
        raise NotImplementedError(f"the function {token} cannot be answered offline")

    def check(self, urn: Urn, old: Properties, new: Properties, seed: bytes) -> Properties:
        """Returns the inputs with their defaults."""
        return new

    def diff(self, urn: Urn, old: Properties, new: Properties, state: Properties) -> Difference:
        raise NotImplementedError

    def write(self, urn: Urn, inputs: Properties, state: Properties | None, preview: bool) -> Properties:
        """Creates the resource, or updates the one with this state. Returns its outputs, with `id` unless a preview."""
        raise NotImplementedError

    def foreseen(self, urn: Urn, inputs: Properties, state: Properties | None) -> Properties:
        """The outputs in a preview, even of a write that is refused."""
        return inputs

    def read(self, resource_id: str, inputs: Properties, state: Properties) -> tuple[Properties, Properties] | None:
        """Returns the inputs and outputs as they now are, or None if the resource is gone."""
        return inputs, state

    def delete(self, resource_id: str) -> None:
        pass

    @contextmanager
    def listening(self) -> Iterator[int]:
        calls = {
            "GetPluginInfo": (Empty, lambda _: plugin_pb2.PluginInfo(version=self.version)),
            "Cancel": (Empty, lambda _: Empty()),
            "CheckConfig": (provider_pb2.CheckRequest, lambda call: provider_pb2.CheckResponse(inputs=call.news)),
            "DiffConfig": (provider_pb2.DiffRequest, self._diff_config),
            "Configure": (provider_pb2.ConfigureRequest, self._configure),
            "Invoke": (provider_pb2.InvokeRequest, self._invoke),
            "Check": (provider_pb2.CheckRequest, self._check),
            "Diff": (provider_pb2.DiffRequest, self._diff),
            "Create": (provider_pb2.CreateRequest, self._create),
            "Read": (provider_pb2.ReadRequest, self._read),
            "Update": (provider_pb2.UpdateRequest, self._update),
            "Delete": (provider_pb2.DeleteRequest, self._delete),
        }
        handlers = {name: self._handler(*call) for name, call in calls.items()}
        with ThreadPoolExecutor(32) as threads:
            server = grpc.server(
                threads,
                [grpc.method_handlers_generic_handler("pulumirpc.ResourceProvider", handlers)],
                options=[("grpc.max_receive_message_length", -1)],
            )
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            try:
                yield port
            finally:
                server.stop(None).wait()

    def _handler(self, request_type: Any, method: Callable[[Any], Any]) -> Any:
        def handle(request: Any, context: Any) -> Any:
            try:
                return method(request)
            except Refused as refusal:
                self._record(request.urn, refusal)
                if isinstance(refusal, Unfinished):
                    context.set_trailing_metadata([("grpc-status-details-bin", _init_failed(request, refusal))])
                context.abort(grpc.StatusCode.UNKNOWN, refusal.args[-1])
            except Exception as error:
                context.abort(grpc.StatusCode.UNKNOWN, f"offline provider: {type(error).__name__}: {error}")

        return grpc.unary_unary_rpc_method_handler(handle, request_type.FromString, lambda m: m.SerializeToString())

    def _record(self, urn: str, refusal: Refused) -> None:
        self._refusals.extend(Finding(self.rule, "mandatory", Urn.parse(urn).name, why) for why in refusal.args)

    def warn(self, urn: Urn, reasons: list[str]) -> None:
        self._refusals.extend(Finding(self.rule, "advisory", urn.name, why) for why in reasons)

    def _configure(self, call: Any) -> Any:
        self.config = MessageToDict(call.args)
        return provider_pb2.ConfigureResponse(supportsPreview=True)

    def _diff_config(self, call: Any) -> Any:
        return _diff_response(self.diff_config(MessageToDict(call.olds), MessageToDict(call.news)))

    def _invoke(self, call: Any) -> Any:
        result: dict[str, Any] = {"return": _struct(self.invoke(call.tok, MessageToDict(call.args)))}
        return provider_pb2.InvokeResponse(**result)

    def _check(self, call: Any) -> Any:
        inputs = self.check(Urn.parse(call.urn), MessageToDict(call.olds), MessageToDict(call.news), call.randomSeed)
        return provider_pb2.CheckResponse(inputs=_struct(inputs))

    def _diff(self, call: Any) -> Any:
        old, new, state = MessageToDict(call.old_inputs), MessageToDict(call.news), MessageToDict(call.olds)
        return _diff_response(self.diff(Urn.parse(call.urn), old, new, state))

    def _create(self, call: Any) -> Any:
        outputs = self._write(call, MessageToDict(call.properties), None)
        return provider_pb2.CreateResponse(id=outputs.get("id", ""), properties=_struct(outputs))

    def _update(self, call: Any) -> Any:
        state = MessageToDict(call.olds) | {"id": call.id}
        return provider_pb2.UpdateResponse(properties=_struct(self._write(call, MessageToDict(call.news), state)))

    def _write(self, call: Any, inputs: Properties, state: Properties | None) -> Properties:
        try:
            return self.write(Urn.parse(call.urn), inputs, state, call.preview)
        except Refused as refusal:
            if not call.preview:
                raise
            # The preview goes on, so that one run shows every refusal and every rule's findings.
            self._record(call.urn, refusal)
            return self.foreseen(Urn.parse(call.urn), inputs, state) | {"id": ""}

    def _read(self, call: Any) -> Any:
        found = self.read(call.id, MessageToDict(call.inputs), MessageToDict(call.properties))
        if found is None:
            return provider_pb2.ReadResponse()
        return provider_pb2.ReadResponse(id=call.id, inputs=_struct(found[0]), properties=_struct(found[1]))

    def _delete(self, call: Any) -> Any:
        self.delete(call.id)
        return Empty()


def _init_failed(call: Any, failure: Unfinished) -> bytes:
    inputs = call.news if isinstance(call, provider_pb2.UpdateRequest) else call.properties
    detail = Packed()
    detail.Pack(
        provider_pb2.ErrorResourceInitFailed(
            id=failure.id, properties=_struct(failure.outputs), reasons=failure.args, inputs=inputs
        )
    )
    status = Status(code=grpc.StatusCode.UNKNOWN.value[0], message=failure.args[-1], details=[detail])
    return bytes(status.SerializeToString())


def _diff_response(difference: Difference) -> Any:
    response = provider_pb2.DiffResponse
    return response(
        changes=response.DIFF_SOME if difference.changes else response.DIFF_NONE,
        diffs=difference.changes,
        replaces=difference.replaces,
        deleteBeforeReplace=difference.delete_first and bool(difference.replaces),
    )


def _struct(properties: Properties) -> Struct:
    struct = Struct()
    struct.update(properties)
    return struct
