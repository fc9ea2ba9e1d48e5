"""Roles, and what each permits."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Final, Literal

from obagent_collector.refusals import Forbidden

Role = Literal["sender", "viewer", "editor", "admin"]


class Permission(StrEnum):
    # Needs no key and no session.
    OPEN = "open"
    SEND = "send"
    SCORE = "score"
    READ = "read"
    EDIT = "edit"
    ADMIN = "admin"
    # An admin's, on every project.
    SERVER = "server"


_HOLDERS: Final[dict[Permission, tuple[Role, ...]]] = {
    # Running a trial sends spans.
    Permission.SEND: ("sender", "editor", "admin"),
    Permission.SCORE: ("sender", "editor", "admin"),
    Permission.READ: ("viewer", "editor", "admin"),
    Permission.EDIT: ("editor", "admin"),
    Permission.ADMIN: ("admin",),
    Permission.SERVER: ("admin",),
}


@dataclass(frozen=True)
class Caller:
    """`projects` is None for every project. A `server` caller has no account."""

    name: str
    kind: Literal["person", "key", "server"]
    role: Role | None
    projects: tuple[str, ...] | None = None
    has_password: bool = False

    def may(self, permission: Permission) -> bool:
        if permission is Permission.SERVER and self.projects is not None:
            return False
        return permission is Permission.OPEN or self.role in _HOLDERS[permission]

    def covers(self, projects: tuple[str, ...] | None) -> bool:
        return self.projects is None or (
            projects is not None and set(projects) <= set(self.projects)
        )

    def require(self, permission: Permission, what: str = "This") -> None:
        if not self.may(permission):
            needed = " or ".join(_HOLDERS[permission])
            where = " on every project" * (permission is Permission.SERVER)
            raise Forbidden(f"{what} needs the role {needed}{where}, and {self._describe()}.")

    def require_project(self, project: str) -> None:
        """The empty one stands for every project."""
        if not self.covers((project,) if project else None):
            where = f"the project {project[:100]!r}" if project else "every project"
            raise Forbidden(f"This is for {where}, and {self._describe()}.")

    def _describe(self) -> str:
        where = "every project" if self.projects is None else ", ".join(self.projects)
        return f"{self.name} is {self.role} on {where or 'no project'}"


NOBODY: Final = Caller("nobody", "server", None, ())
# Whoever reaches a server that asks for no key.
ANYONE: Final = Caller("(no sign-in)", "server", "admin")
CONSOLE_KEY: Final = Caller("OBAGENT_CONSOLE_KEY", "server", "admin")
API_KEY: Final = Caller("OBAGENT_API_KEY", "server", "sender")
