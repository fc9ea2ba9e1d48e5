"""The settings page: people, keys, retention and the audit log."""

from typing import Annotated, Final

from fastapi import APIRouter, Query, Request, Response

from obagent_collector.accounts.roles import Permission
from obagent_console.accounts import audit, retention
from obagent_console.accounts.storage import TheAccounts
from obagent_console.web.dependencies import TheCaller, TheMetadata
from obagent_console.web.templating import page

_ENTRIES_PER_PAGE: Final = 50

router = APIRouter(include_in_schema=False)


@router.get("/settings")
def settings(
    request: Request,
    accounts: TheAccounts,
    metadata: TheMetadata,
    caller: TheCaller,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    sees_log = caller.may(Permission.SERVER)
    entries = audit.read(metadata, _ENTRIES_PER_PAGE + 1, offset) if sees_log else []
    server = request.app.state.settings
    return page(
        request,
        "accounts/settings.html",
        people=accounts.listed("person"),
        named_keys=accounts.listed("key"),
        retention=retention.listed(request, metadata, caller),
        entries=entries[:_ENTRIES_PER_PAGE],
        older=offset + _ENTRIES_PER_PAGE if len(entries) > _ENTRIES_PER_PAGE else None,
        needs_sign_in=request.app.state.sign_in.is_required,
        takes_any_spans=server.receives and not server.api_keys,
    )
