//! Globs, for folders and buckets alike. A glob that matches a folder takes all that is in it.

use globset::GlobBuilder;
use regex::Regex;
use shardiff_common::error::place;
use shardiff_common::{Error, Result};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// A pattern for the paths below some root.
pub struct Glob {
    whole: Regex,
    /// One for each leading part of the pattern that stands for exactly one name.
    levels: Vec<Regex>,
    /// Whether more follows those parts, such as `**`.
    open: bool,
}

/// The folder before the first wildcard from `start` on, with its slash, and the pattern below it.
pub fn split(path: &str, start: usize) -> Option<(&str, &str)> {
    let wildcard = start + path[start..].find(WILDCARDS)?;
    Some(path.split_at(path[..wildcard].rfind('/').map_or(0, |slash| slash + 1)))
}

pub fn no_match(location: &str) -> Error {
    Error::input(place(location) + ": no file matches").hint("check the pattern: * stays within a folder, ** does not")
}

/// What matches the paths that a pattern stands for, or why it is not a pattern.
pub fn matcher(pattern: &str) -> Result<Regex, String> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
    // The library's expression is over bytes, so its `?` and `[é]` would pass over a name with an accent.
    let mut expression = glob.map_err(|error| error.kind().to_string())?.regex().replacen("(?-u)", "(?s)", 1);
    for letter in pattern.matches(|letter: char| !letter.is_ascii()) {
        expression = expression.replace(&letter.as_bytes().escape_ascii().to_string(), letter);
    }
    Regex::new(&expression).map_err(|_| "it is too long".to_owned())
}

impl Glob {
    pub fn new(location: &str, pattern: &str) -> Result<Self> {
        let parts: Vec<_> = pattern.split('/').filter(|part| !part.is_empty()).collect();
        let whole = matcher(&parts.join("/")).map_err(|error| {
            Error::input(place(location) + format!(" does not exist, and is not a valid pattern: {error}"))
        })?;
        let levels: Vec<_> = parts.iter().map_while(|part| matcher(part).ok().filter(|_| *part != "**")).collect();
        Ok(Self { whole, open: levels.len() < parts.len(), levels })
    }

    /// Whether the pattern matches this path or a folder above it.
    pub fn takes(&self, relative: &str) -> bool {
        let ends = relative.match_indices('/').map(|(at, _)| at).chain([relative.len()]);
        ends.map(|end| &relative[..end]).any(|path| self.whole.is_match(path))
    }

    /// Whether a match may lie below this folder.
    pub fn leads_into(&self, relative: &str) -> bool {
        (self.open || relative.split('/').count() < self.levels.len())
            && relative.split('/').zip(&self.levels).all(|(name, level)| level.is_match(name))
    }

    /// Whether a name at this depth (0 is in the root) can rule a folder out.
    pub fn narrows_at(&self, depth: usize) -> bool {
        depth < self.levels.len()
    }
}
