//! A folder of files as one virtual array, ordered by the data's time and never by name.

mod arrange;
mod overlap;
mod reader;
mod scan;
mod spool_file;

pub use arrange::{Archive, Comparison, Conflict, ONE_START, Segment, arrivals, tolerances};
pub use overlap::{Placement, place};
pub use reader::{Piece, PieceReader};
pub use scan::{
    Described, FileStamp, Listed, OUTPUT_MARKER, Unreadable, describe, is_output_folder, is_temporary, list,
    newest_header, walk,
};
pub use spool_file::{SPOOL, SpoolFile, SpoolFileWriter};
