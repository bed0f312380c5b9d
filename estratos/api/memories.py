from estratos.accounts.actors import Actor
from estratos.api.routes import ApiView, route
from estratos.database.paging import Page, PageQuery
from memories import anchors, editing, lifecycle, reading, revisions, writing
from memories.editing import Addition, MemoryChange
from memories.lifecycle import AtVersion, Supersession, Verification
from memories.reading import MemoryQuery
from memories.records import MemoryRecord
from memories.revisions import RevisionRecord
from memories.writing import Batch, BatchWritten, NewMemory, WrittenAlone


class MemoriesView(ApiView):
    @route()
    def get(self, actor: Actor, query: MemoryQuery) -> Page[MemoryRecord]:
        """List memories

        Here `path` means the memories scoped to that folder and its subtree."""
        return reading.list_memories(actor, query)

    @route(status=201, retriable=True)
    def post(self, actor: Actor, body: NewMemory) -> WrittenAlone:
        """Write a memory"""
        written = writing.remember(actor, body)
        if anchors.reaches_nothing(actor, body):
            written["warning"] = f"No folder that you can see is called '{body.restricted_to}' on that layer yet."
        return written


class BatchView(ApiView):
    @route(status=201, retriable=True)
    def post(self, actor: Actor, body: Batch) -> BatchWritten:
        """Write up to 1,000 memories, all or none"""
        return writing.remember_batch(actor, body)


class MemoryView(ApiView):
    @route()
    def get(self, actor: Actor, id: str) -> MemoryRecord:
        """Read a memory"""
        return reading.get_memory(actor, id)

    @route(retriable=True)
    def patch(self, actor: Actor, id: str, body: MemoryChange) -> MemoryRecord:
        """Change the named fields, or move a memory to another anchor"""
        return editing.update_memory(actor, id, body)

    @route()
    def delete(self, actor: Actor, id: str) -> None:
        """Delete an archived memory and its history for good"""
        lifecycle.delete(actor, id)


class AppendView(ApiView):
    @route(retriable=True)
    def post(self, actor: Actor, id: str, body: Addition) -> MemoryRecord:
        """Add a paragraph to the end"""
        return editing.append(actor, id, body)


class ArchiveView(ApiView):
    @route(retriable=True)
    def post(self, actor: Actor, id: str, body: AtVersion) -> MemoryRecord:
        """Take a memory out of bundles and search"""
        return lifecycle.archive(actor, id, body)


class RestoreView(ApiView):
    @route(retriable=True)
    def post(self, actor: Actor, id: str, body: AtVersion) -> MemoryRecord:
        """Bring back an archived or superseded memory"""
        return lifecycle.restore(actor, id, body)


class VerifyView(ApiView):
    @route(retriable=True)
    def post(self, actor: Actor, id: str, body: Verification) -> MemoryRecord:
        """Vouch for a memory"""
        return lifecycle.verify(actor, id, body)


class SupersedeView(ApiView):
    @route(retriable=True)
    def post(self, actor: Actor, id: str, body: Supersession) -> MemoryRecord:
        """Retire a memory in favour of another, once that one starts"""
        return lifecycle.supersede(actor, id, body)


class RevisionsView(ApiView):
    @route()
    def get(self, actor: Actor, id: str, query: PageQuery) -> Page[RevisionRecord]:
        """List a memory's revisions, the newest first"""
        return revisions.list_revisions(actor, id, query)


class RevisionView(ApiView):
    @route()
    def get(self, actor: Actor, id: str, number: int) -> RevisionRecord:
        """Read a memory as it was at one version"""
        return revisions.get_revision(actor, id, number)


class RevisionRestoreView(ApiView):
    @route(retriable=True)
    def post(self, actor: Actor, id: str, number: int, body: AtVersion) -> MemoryRecord:
        """Make a new version like an old one"""
        return revisions.restore_revision(actor, id, number, body)
