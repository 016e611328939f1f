//! The terminal on stderr, for the progress bar. Frames queue up with the notes, so that a terminal
//! that is held with Ctrl-S holds up no run.

use std::io;

use indicatif::TermLike;
use parking_lot::Mutex;
use rustix::termios::{Winsize, tcgetwinsize};

use super::streams::Stream;

#[derive(Debug, Default)]
pub struct Screen {
    frame: Mutex<Vec<u8>>,
}

impl Screen {
    fn move_cursor(&self, count: usize, direction: char) -> io::Result<()> {
        // To a terminal, 0 means 1.
        if count == 0 { Ok(()) } else { self.write_str(&format!("\x1b[{count}{direction}")) }
    }
}

fn size() -> Option<Winsize> {
    tcgetwinsize(io::stderr()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)
}

impl TermLike for Screen {
    fn width(&self) -> u16 {
        size().map_or(80, |size| size.ws_col)
    }

    fn height(&self) -> u16 {
        size().map_or(24, |size| size.ws_row)
    }

    fn move_cursor_up(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'A')
    }

    fn move_cursor_down(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'B')
    }

    fn move_cursor_right(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'C')
    }

    fn move_cursor_left(&self, count: usize) -> io::Result<()> {
        self.move_cursor(count, 'D')
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_str(&format!("{line}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.frame.lock().extend(text.as_bytes());
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        Stream::Stderr.write(std::mem::take(&mut self.frame.lock()));
        Ok(())
    }
}
