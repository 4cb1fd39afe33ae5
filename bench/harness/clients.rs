//! Clients of the servers whose memory is traced.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;

use anyhow::{Result, anyhow, ensure};

use crate::support::postgres::eventually;

pub fn in_parallel<T: Send>(
    numbers: std::ops::Range<u64>,
    client: impl Fn(u64) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let client = &client;
        let threads: Vec<_> = numbers.map(|number| scope.spawn(move || client(number))).collect();
        threads.into_iter().map(|it| it.join().map_err(|_| anyhow!("a client failed"))?).collect()
    })
}

/// A connection that stays open between requests.
pub struct Http(BufReader<UnixStream>);

impl Http {
    pub fn await_server(socket: &Path) -> Result<()> {
        ensure!(eventually(|| Self::connect(socket).is_ok()), "the server did not start");
        Ok(())
    }

    pub fn connect(socket: &Path) -> Result<Self> {
        Ok(Self(BufReader::new(UnixStream::connect(socket)?)))
    }

    /// Reads the head of the answer, and returns the length that it gives for the body.
    pub fn begin(&mut self, path: &str) -> Result<u64> {
        let request =
            format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n");
        self.0.get_mut().write_all(request.as_bytes())?;
        let lines = (&mut self.0).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        ensure!(head.first().is_some_and(|line| line.ends_with("200 OK")), "{path}: {head:?}");
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: "));
        Ok(length.map_or(Ok(0), str::parse)?)
    }

    pub fn get(&mut self, path: &str) -> Result<()> {
        let length = self.begin(path)?;
        let received = io::copy(&mut (&mut self.0).take(length), &mut io::sink())?;
        ensure!(received == length, "{path} was cut short");
        Ok(())
    }
}
