//! An archive's heads, which say whose it is and which catalog counts.

use std::sync::Arc;

use super::Archive;
use crate::Result;
use crate::cursor::LogId;
use crate::format::archive::{Catalog, HEADS, Head};

/// An uploader deletes a head just after it has created the next.
const LOOKS: usize = 8;

impl Archive {
    /// In order.
    pub fn head_numbers(&self) -> Result<Vec<u64>> {
        let mut numbers: Vec<u64> = self.list(HEADS)?.iter().filter_map(|name| name.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// `None` if no log has claimed the archive.
    pub fn latest_head(&self) -> Result<Option<(LogId, Head)>> {
        for _ in 0..LOOKS {
            let Some(&latest) = self.head_numbers()?.last() else { return Ok(None) };
            if let Some(bytes) = self.get(Head::name(latest), 0)?
                && let Some(found) = Head::decode(&bytes, &self.url)?.filter(|(_, head)| head.sequence == latest)
            {
                return Ok(Some(found));
            }
        }
        Err(self.failure("returns its newest head damaged; try again"))
    }

    /// Whether the head is the latest afterwards. Having created it does not show that, since old heads are deleted.
    pub fn offer_head(&self, log: LogId, head: &Head) -> Result<bool> {
        self.create(Head::name(head.sequence), vec![Arc::new(head.encode(log))])?;
        Ok(self.latest_head()? == Some((log, *head)))
    }

    pub fn catalog(&self, head: &Head) -> Result<Catalog> {
        if head.sequence == 0 {
            return Ok(Catalog::default());
        }
        let found = self.download(&head.catalog)?.map(|bytes| Catalog::decode(&bytes, &self.url)).transpose()?;
        found.flatten().ok_or_else(|| self.damaged(head.catalog.id))
    }
}
