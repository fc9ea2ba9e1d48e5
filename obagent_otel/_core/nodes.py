"""A graph's node, which shares one span with a declared module that is its whole body."""

from typing import Any

from obagent_otel._core.fanout import FanoutGroup
from obagent_otel._core.frames import Frame, ModuleFrame
from obagent_otel._core.runtime import runtime
from obagent_semconv import attributes as oa


class NodeFrame(ModuleFrame):
    # Set once its own function has returned, and its router may be running.
    is_past_body = False

    def merge_child(self, child: Frame, fanout: FanoutGroup | None) -> bool:
        if not self.is_plain_node:
            return False
        with runtime.lock:
            if self.body is not None:
                self._release_body()
                return False
            if not (isinstance(child, ModuleFrame) and child.may_be_body and fanout is None):
                return False
            is_late = self.next_seq or self.is_past_body or self.ending
            if is_late or self.generation != runtime.generation:
                return False
            assert self.span_handle is not None
            assert self.run.writer is not None
            self.body = child
            # The child's position in this node's flow, used if more work follows it.
            self.next_seq = 1
            self.latest_fanout = child.fanout = FanoutGroup()
            child.fanout.caller, child.fanout.seq, child.fanout.size = self, 0, 1
            self.open_children[child] = None
            child.span_handle = self.span_handle
            self.span_handle.frame = child
            child.touch()
        if self.span_handle.host_span is not None:
            self.run.writer.update_open(self.span_handle)
        return True

    def check_body(self, *updates: Any) -> None:
        """A function is the node's whole body only if the node returns its result unchanged."""
        with runtime.lock:
            body = self.body
            if body and body.is_function and not any(_holds(one, body.output) for one in updates):
                self._release_body()

    def _release_body(self) -> None:
        """The module was not the node's only work, so the node needs a span of its own."""
        body, self.body = self.body, None
        assert body is not None
        assert self.caller is not None
        if self.module_key == body.module_key:
            own = f"{self.caller.namespace}.{self.graph_node}"
            self.rename(f"{own}.node" if own == body.module_key else own)
        self.open_span()
        body.touch()
        if body.end_ns:
            body.dispatch()

    def dispatch(self) -> None:
        with runtime.lock:
            if self.span_handle is None:
                return
            sent: ModuleFrame = self
            if (body := self.body) is not None:
                assert self.ending is not None
                if body.ending and body.end_ns and body.ending.status == self.ending.status:
                    sent = body
                    body.start_ns, body.end_ns = self.start_ns, self.end_ns
                    self._fill(body)
                else:
                    self._release_body()
        Frame.dispatch(sent)
        if sent is not self:
            # A child that starts later, in a task left running, must not send the span again.
            self.body = None

    def _fill(self, body: ModuleFrame) -> None:
        """Gives it this node's state and update, where it declared none of its own."""
        if oa.SLOTS not in body.attrs.values and oa.SLOTS not in body.attrs.masked:
            body.attrs.take(self.attrs, oa.SLOTS)
        if not body.has_output:
            body.attrs.take(self.attrs, oa.OUTPUT)


def _holds(update: Any, result: Any) -> bool:
    values = update.values() if isinstance(update, dict) else ()
    items = (item for value in values if isinstance(value, list) for item in value)
    return any(found is result for found in (update, *values, *items))
