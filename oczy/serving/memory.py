"""The routes that list, write and erase notes."""

from collections.abc import Mapping

from fastapi import APIRouter, Request

from oczy.agent.memories import Memories, Owner
from oczy.agent.memory.notes import MemoryFull, Note, NoteKind
from oczy.pipeline.adapters import follow_erasure
from oczy.serving.access import Access, read_body
from oczy.serving.bodies import DEFAULT_USER, Json, NewNote, parse
from oczy.serving.errors import ApiError
from oczy.serving.service import Service


def memory_routes(service: Service, access: Access) -> APIRouter:
    routes, memories = APIRouter(), service.learner.memories

    def user_of(request: Request, user: str | None, shared: bool | None) -> str | None:
        return user if shared else access.user(request, user)

    async def trained_on(owner: Owner) -> Json:
        """After an erasure: the adapters that had learned what is now gone."""
        runs = await service.on_scribe(follow_erasure, memories.home, (memories.name, owner))
        return {"adapters": [{"run_id": run.id, "name": run.name} for run in runs]}

    @routes.get("/memory")
    async def notes(request: Request, user: str = "", shared: bool = False) -> Json:
        found = await service.on_worker(memories.notes, _owner(user_of(request, user, shared), shared))
        return {"object": "list", "data": [_listed(each, found) for each in found.values() if each.is_listed]}

    @routes.post("/memory")
    async def write(request: Request) -> Json:
        given = parse(NewNote, await read_body(request, service.body_bytes))
        given.user = user_of(request, given.user, given.shared)
        if not (given.user or given.shared):
            raise ApiError(400, 'user: is missing; name one, or send "shared": true', param="user")
        return await service.on_worker(_write, memories, _owner(given.user, given.shared), given)

    @routes.delete("/memory")
    async def erase(request: Request, user: str | None = None, shared: bool = False) -> Json:
        user = user_of(request, user, shared)
        if user is None and not shared:
            raise ApiError(400, "user: is missing", param="user")
        await service.on_worker(memories.erase, owner := _owner(user, shared) if shared else user)
        return {"object": "memory", "user": user, "deleted": True} | await trained_on(owner)

    @routes.delete("/memory/{note}")
    async def erase_note(request: Request, note: int, user: str = "", shared: bool = False) -> Json:
        owner = _owner(user_of(request, user, shared), shared)
        if not await service.on_worker(memories.erase_note, owner, note):
            raise ApiError(
                404, f"{'the shared memory' if shared else f'user {owner!r:.80}'} has no note {note}"
            )
        return {"id": note, "object": "note", "deleted": True} | await trained_on(owner)

    return routes


def _owner(user: str | None, shared: bool | None) -> Owner:
    if user and shared:
        raise ApiError(
            400, "shared: a note is one user's or shared, so leave out one of them", param="shared"
        )
    return None if shared else user or DEFAULT_USER


def _write(memories: Memories, owner: Owner, given: NewNote) -> Json:
    request = (given.request or "").strip()
    kind: NoteKind = "instruction" if given.standing else "correction" if request else "statement"
    with memories.changing(owner) as agent:
        if agent.memory is None:
            raise ApiError(409, "this server keeps no notes, since agent.memory is none")
        try:
            note = agent.memory.write(kind, request, given.note.strip())
        except MemoryFull as error:
            raise ApiError(409, str(error), param="note", code="memory_full") from error
        retired = [each.id for each in agent.memory.notes.values() if each.retired_by == note.id]
    return _listed(note, {}) | {"retires": retired}


def _listed(note: Note, notes: Mapping[int, Note]) -> Json:
    """What retired a note may have been erased since."""
    by = notes.get(note.retired_by or 0)
    return {
        "id": note.id,
        "object": "note",
        "request": note.request,
        "note": note.text,
        "strength": round(note.strength, 4),
        "consolidated": note.consolidated,
        "kind": note.kind,
        "standing": note.is_standing,
        "retired": note.retired_by is not None,
        "retired_by": by and {"id": by.id, "kind": by.kind, "note": by.text},
    }
