//! Reading ahead while multiplying.
//!
//! A gather waits for memory and leaves the arithmetic units idle, and a product does the reverse.
//! So a task lists all the rows that it will touch, and its products ask for them as they go.

use graphmill_base::CacheLines;

/// A gather asks for this many rows beyond those that it needs now.
const MIN_LEAD_ROWS: usize = 16;
/// More lines than these would push each other out of the cache before they are read.
const MAX_LEAD_LINES: usize = 6 << 10;
/// A list ends here, so that a hub takes no more memory than other rows. The rest is read unasked.
const MAX_ROWS: usize = 128 << 10;
/// A request stalls the core until the page's address is known, unless others wait beside it. So
/// the pages of this many rows are looked up together.
const PAGE_LOOKUPS: usize = 48;
/// Memory delivers a line to a core in about the time of this many vector multiply-adds.
const WORK_PER_LINE: usize = 40;

/// The rows that a task touches, in that order.
#[derive(Default)]
pub(super) struct Ahead {
    /// Each with the number of lines before it.
    rows: Vec<(CacheLines, usize)>,
    lines: usize,
    looked_up: usize,
    requested: usize,
    touched: usize,
    /// Products ask for rows that begin within this many lines of the next to be touched.
    lead: usize,
    limit: usize,
    /// The work that has been done since the last request was paid for.
    credit: isize,
}

impl Ahead {
    /// The most memory that one takes.
    pub const MAX_BYTES: usize = MAX_ROWS * size_of::<(CacheLines, usize)>();

    pub fn clear(&mut self) {
        self.rows.clear();
        *self = Self { rows: std::mem::take(&mut self.rows), ..Self::default() };
    }

    /// Appends to the list.
    #[inline(always)]
    pub fn expect(&mut self, rows: impl Iterator<Item = CacheLines>) {
        let mut lines = self.lines;
        self.rows.extend(rows.take(MAX_ROWS - self.rows.len()).map(|row| {
            lines += row.count();
            (row, lines - row.count())
        }));
        self.lines = lines;
    }

    /// Appends the rows of a matrix.
    pub fn expect_rows(&mut self, values: &[f32], width: usize) {
        self.expect(values.chunks_exact(width).map(CacheLines::of));
    }

    /// Lets products read a tile ahead, now that the list has that many `tiles`.
    pub fn lead_by_one_of(&mut self, tiles: usize) {
        self.lead = MAX_LEAD_LINES.min(self.lines / tiles.max(1));
    }

    /// The next `count` rows of the list are about to be touched.
    #[inline(always)]
    pub fn touch(&mut self, count: usize) {
        self.touched += count;
        let wanted = self.rows.len().min(self.touched + MIN_LEAD_ROWS);
        if self.requested < wanted {
            self.rows[self.requested..wanted].iter().for_each(|row| row.0.request());
            self.requested = wanted;
        }
        self.limit = self.rows.get(self.touched).map_or(0, |row| row.1 + self.lead);
    }

    /// About `work` vector multiply-adds are about to be done, during which memory is idle.
    #[inline(always)]
    pub fn during(&mut self, work: usize) {
        self.credit = self.credit.min(0) + work as isize;
        while self.credit > 0 {
            let Some((row, _)) = self.rows.get(self.requested).filter(|row| row.1 < self.limit)
            else {
                return;
            };
            if self.looked_up <= self.requested {
                self.looked_up = self.rows.len().min(self.requested + PAGE_LOOKUPS);
                self.rows[self.requested..self.looked_up].iter().for_each(|it| it.0.request_ends());
            }
            row.request();
            self.requested += 1;
            self.credit -= (WORK_PER_LINE * row.count()) as isize;
        }
    }
}
