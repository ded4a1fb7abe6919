//! Puts the pieces in a system trace together into a trace of ours, and finds out what is missing from that.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use prost::Message;
use shaderprof_capture::FileKind;

use super::piece::{Ending, PIECE_FIELD, Piece};
use super::scan::scan;
use crate::read::fields;
use crate::records::Batch;
use crate::{Error, Process, framing};

/// The pieces may take this many bytes, plus `PIECES_RATIO` times the file's size. They are compressed already.
const PIECES_BYTES: u64 = 64 << 20;
const PIECES_RATIO: u64 = 4;
/// What each piece counts for besides its bytes, so that empty ones cannot make runs without end.
const PIECE_OVERHEAD: u64 = 16;
const MAX_RUNS: usize = 1 << 16;

/// The number of Perfetto's field `TracePacket.trace_stats`, and that of `buffer_stats` inside it.
const TRACE_STATS: u32 = 35;
const BUFFER_STATS: u32 = 1;

/// The part of Perfetto's `BufferStats` that says whether a buffer was too small.
#[derive(Message)]
struct BufferStats {
    #[prost(uint64, tag = "3")]
    chunks_overwritten: u64,
    #[prost(uint64, tag = "18")]
    chunks_discarded: u64,
}

const PREDATES_SESSION: &str = "The Perfetto session began after the recording. These figures cover the recording from \
    its start, and so more than Perfetto's timeline shows.";
const SESSION_ENDED: &str = "The Perfetto session ended before the recording did, so later work is missing. The trace \
    that `record` wrote has all of it.";
const END_IS_LOST: &str = "The Perfetto session lost a part of the recording, so these figures stop where that begins. \
    Give its buffer a larger size_kb, or read the trace that `record` wrote.";
const END_IS_MISSING: &str = "The Perfetto session lacks the end of the recording, so later work is missing. Its file \
    may have reached max_file_size_bytes or may still be written, or the service or shaderprof was killed. The trace \
    that `record` wrote has all of it.";
const OVERFLOWED: &str = "A buffer of the Perfetto session overflowed, so whole runs of `record --traced` may be \
    missing. Give it a larger size_kb.";

/// What a reader must know about the records that came out of a system trace.
#[derive(Default)]
pub struct Caveats {
    /// Sentences for the user.
    pub notes: BTreeSet<String>,
    /// How many runs are left out because their start is lost.
    pub lost_runs: usize,
    /// The keys of the processes whose runs lack their end.
    unfinished: BTreeSet<u64>,
}

impl Caveats {
    pub fn lacks_work(&self) -> bool {
        self.lost_runs > 0 || !self.unfinished.is_empty()
    }

    pub fn apply(&self, process: &mut Process) {
        process.is_cut_by_session = self.unfinished.contains(&process.key);
        process.complete &= !process.is_cut_by_session;
        process.notes.extend(self.notes.iter().cloned());
    }
}

/// What has been put together of one run's trace.
#[derive(Default)]
struct Run {
    next_piece: u64,
    /// The bytes of a group whose last piece has not come yet.
    open_group: Vec<u8>,
    process_keys: BTreeSet<u64>,
    ending: Option<Ending>,
    predates_session: bool,
}

impl Run {
    /// Takes only the piece that is due. An earlier one is a repeat, as when a configuration lists our data source
    /// twice. A later one follows a loss, and may refer to names and programs that were lost.
    fn add(&mut self, piece: Piece, output: &mut impl Write) -> io::Result<()> {
        if piece.number != self.next_piece {
            return Ok(());
        }
        self.ending = piece.ending.and_then(|ending| Ending::try_from(ending).ok());
        if piece.ending.is_some() {
            return Ok(());
        }
        self.next_piece += 1;
        self.predates_session |= piece.predates_session;
        self.open_group.extend(piece.bytes);
        if piece.ends_group {
            let group = std::mem::take(&mut self.open_group);
            let contents = fields(&group).flat_map(|(_, packet)| fields(packet));
            let batches = contents.filter(|&(field, _)| field == framing::BATCH);
            self.process_keys.extend(batches.filter_map(|(_, batch)| Some(Batch::decode(batch).ok()?.process_key)));
            output.write_all(&group)?;
        }
        Ok(())
    }
}

/// Gives a temporary trace with all the runs in a system trace of `length` bytes, each up to its first loss.
pub fn unpack(system_trace: impl Read, length: u64) -> Result<(File, Caveats), Error> {
    let mut output = BufWriter::new(tempfile::tempfile().map_err(Error::NoScratch)?);
    output.write_all(FileKind::TRACE_MAGIC).map_err(Error::NoScratch)?;
    let mut budget = PIECES_BYTES.saturating_add(length.saturating_mul(PIECES_RATIO));
    let (mut runs, mut has_overflowed) = (HashMap::<u64, Run>::new(), false);
    scan(system_trace.take(length), &mut |field, payload| {
        if field == TRACE_STATS {
            has_overflowed |= shows_overflow(payload);
        } else if field == PIECE_FIELD {
            budget = budget
                .checked_sub(payload.len() as u64 + PIECE_OVERHEAD)
                .ok_or_else(|| Error::Damaged(format!("its records inflate to over {PIECES_RATIO} times its size")))?;
            let piece = Piece::decode(payload).map_err(|error| Error::Damaged(error.to_string()))?;
            runs.entry(piece.run).or_default().add(piece, &mut output).map_err(Error::NoScratch)?;
            if runs.len() > MAX_RUNS {
                return Err(Error::Damaged(format!("it has more than the limit of {MAX_RUNS} runs")));
            }
        }
        Ok(())
    })?;
    let caveats = judge(runs, has_overflowed)?;
    Ok((output.into_inner().map_err(|error| Error::NoScratch(error.into_error()))?, caveats))
}

fn shows_overflow(trace_stats: &[u8]) -> bool {
    let buffers = fields(trace_stats).filter(|&(field, _)| field == BUFFER_STATS);
    let mut buffers = buffers.filter_map(|(_, buffer)| BufferStats::decode(buffer).ok());
    buffers.any(|buffer| buffer.chunks_overwritten > 0 || buffer.chunks_discarded > 0)
}

/// It is an error if no run can be read.
fn judge(runs: HashMap<u64, Run>, has_overflowed: bool) -> Result<Caveats, Error> {
    let (lost, readable): (Vec<Run>, Vec<Run>) = runs.into_values().partition(|run| run.process_keys.is_empty());
    if readable.is_empty() {
        return Err(if lost.is_empty() { Error::NoRecords { has_overflowed } } else { Error::StartIsLost });
    }
    let mut caveats = Caveats { lost_runs: lost.len(), ..Caveats::default() };
    for run in readable {
        let missing_end = match run.ending {
            Some(Ending::RecordingEnded) => None,
            Some(Ending::SessionEnded) => Some(SESSION_ENDED),
            None if has_overflowed => Some(END_IS_LOST),
            None => Some(END_IS_MISSING),
        };
        if missing_end.is_some() {
            caveats.unfinished.extend(run.process_keys);
        }
        let notes = [missing_end, run.predates_session.then_some(PREDATES_SESSION)];
        caveats.notes.extend(notes.into_iter().flatten().map(String::from));
    }
    if !lost.is_empty() {
        caveats.notes.insert(format!(
            "The Perfetto session lost the start of {} of its runs of `record --traced`, so these figures leave those \
             out. Give its buffer a larger size_kb.",
            lost.len()
        ));
    } else if has_overflowed {
        caveats.notes.insert(OVERFLOWED.into());
    }
    Ok(caveats)
}
