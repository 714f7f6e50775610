"""Faults to plant in copies of the sources, each of which the simulator must find.

A planting replaces text that occurs exactly once in its file. In the new text, OLD stands for the old, and
PLANTED is true in the run that is to have this fault, so that one program holds them all. When the source
changes under a planting, rewrite the planting: it names a mistake, not a line.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Planting:
    name: str
    file: str  # under src; not a header
    edits: dict[str, str]


PLANTINGS = [
    Planting(
        "a frame is taken before it is journalled",
        "engine/progress.c",
        {
            "keel_journal_note(&engine->journal, input)": """
                ((PLANTED && input->kind == KEEL_INPUT_TAKE) || OLD)""",
            "keel_engine_take(engine, input->peer, input->frame);": """
                struct keel_journal then = engine->journal;
                OLD
                if (PLANTED && !then.replaying)
                    keel_journal_note(&then, input);""",
        },
    ),
    Planting(
        "a frame is marked before it is whole",
        "engine/send.c",
        {
            "    close_frame(engine, rank, sizeof envelope + bytes,": """
                const bool early = PLANTED && !engine->journal.replaying && bytes > 64;
                if (early)
                    payload[bytes - 1] ^= 1;
            OLD""",
            "KEEL_FRAME_WHOLE, false);": "OLD if (early) payload[bytes - 1] ^= 1;",
        },
    ),
    Planting(
        "a replay does not compare its frames",
        "engine/replay.c",
        {"memcmp(frame->body, engine->repeat->body, body_bytes) != 0": "(!PLANTED && OLD)"},
    ),
    Planting(
        "a replay stays in a segment that it has given back",
        "engine/replay.c",
        {"keel_cursor_peek(in, &engine->log.shelf);": "if (!PLANTED) OLD"},
    ),
    Planting(
        "a packet from before a rollback is accepted",
        "engine/wire.c",
        {"header.password == keel_arena_shape(arena_of(engine))->password": "(PLANTED || OLD)"},
    ),
    Planting(
        "a late answer vouches for later frames",
        "engine/wire.c",
        {"&& is_at_end(engine, header)": "&& (PLANTED || is_at_end(engine, header))"},
    ),
    Planting(
        "a segment is reused as soon as it is read",
        "log/slots.c",
        {"keel_log_logging(log) ? atomic_load_explicit(&head->released": "!PLANTED && OLD"},
    ),
    Planting(
        "a death between two segments is not mended",
        "log/log.c",
        {"end->ordinal + 1 < to->opened": "!PLANTED && OLD"},
    ),
    Planting(
        "channels may take the journals' room",
        "log/slots.c",
        {"size == KEEL_SLOT_SMALL ||": "PLANTED || OLD"},
    ),
    Planting(
        "an original is reused while it has aliases",
        "log/slots.c",
        {"!change_holders(log, stream, memory, -1)": "OLD || (PLANTED && memory == slot)"},
    ),
    Planting(
        "a replay forgets that an original has aliases",
        "log/slots.c",
        {"size == KEEL_SLOT_ALIAS || !atomic_load(": "PLANTED || OLD"},
    ),
    Planting(
        "an alias has the stamp of its original",
        "log/cursor.c",
        {"cursor->bias ? cursor->stamp": "!PLANTED && OLD"},
    ),
    Planting(
        "a replay ends a tick early",
        "log/journal.c",
        {"atomic_load(&journal->log->ledger->tick)": "OLD - (PLANTED && OLD)"},
    ),
    Planting(
        "a clock reading is not journalled",
        "log/journal.c",
        {"if (!keel_log_logging(log))": "if (PLANTED) return true; OLD"},
    ),
    Planting(
        "a log is trimmed of unread frames",
        "log/keeper.c",
        {
            "atomic_store(&head->released, atomic_load(&head->read));": """
                OLD
                if (PLANTED && head->read + 1 < head->opened)
                    head->released++;"""
        },
    ),
    Planting(
        "frames are spilt under a replay",
        "log/spill.c",
        {"!replaying[stream]": "PLANTED || OLD", "replaying[rank] ||": "(!PLANTED && replaying[rank]) ||"},
    ),
    Planting(
        "the spill has no limit",
        "log/spill.c",
        {"ledger->spilt_bytes + total > keeper->spill_limit_bytes": "!PLANTED && OLD"},
    ),
    Planting(
        "a checkpoint leaves out frames in flight",
        "log/flight.c",
        {"    return saved;": "if (PLANTED && !saved.sealed) saved.to = saved.from; OLD"},
    ),
    Planting(
        "a rank replays without cover",
        "recovery/fate.c",
        {"if (!recovery->covered)": "if (!recovery->covered && !PLANTED)"},
    ),
    Planting(
        "a second death rolls back",
        "recovery/fate.c",
        {"    return event->text;": 'if (PLANTED && recovery->count[KEEL_RANK_REPLAYING]) return "two"; OLD'},
    ),
    Planting(
        "a checkpoint goes on after a death",
        "recovery/fate.c",
        {"keel_recovery_set_state(recovery, rank, KEEL_RANK_REPLAYING);": "OLD if (!PLANTED)"},
    ),
    Planting(
        "a checkpoint is committed before the last image",
        "recovery/round.c",
        {"if (!recovery->saving)": "if (recovery->saving == (PLANTED && recovery->config.ranks > 1))"},
    ),
    Planting(
        "logging ends under a replay",
        "recovery/cover.c",
        {"!recovery->covered && !is_recovering(recovery)": "(OLD || (PLANTED && !recovery->covered))"},
    ),
    Planting(
        "the cover is lost in silence",
        "recovery/cover.c",
        {"if (recovery->covered)": "if (recovery->covered && !PLANTED)"},
    ),
]
