//! Pipes that cost one system call for each message, and handing their ends to another process.

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::unix::pipe::Receiver;

const TWO_DESCRIPTORS: usize = rustix::cmsg_space!(ScmRights(2));

/// Takes a short read to mean that the pipe is empty. tokio's own reads again to find that out,
/// for the sake of pipes in packet mode.
pub struct Reader(Receiver);

impl Reader {
    pub fn new(end: impl Into<OwnedFd>) -> io::Result<Self> {
        Receiver::from_owned_fd(end.into()).map(Self)
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        if buffer.remaining() > 0 {
            // The runtime has one thread, so it has seen no event since the read.
            _ = self.0.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
        Poll::Ready(Ok(()))
    }
}

/// For a socket that has room for all of `text`.
pub fn send_with_ends(socket: impl AsFd, text: &[u8], ends: [BorrowedFd; 2]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); TWO_DESCRIPTORS];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&ends));
    sendmsg(socket, &[IoSlice::new(text)], &mut attached, SendFlags::empty())?;
    Ok(())
}

/// One read, and the two ends that came with it, if any did.
pub fn receive_with_ends(
    socket: impl AsFd,
    text: &mut [u8],
) -> io::Result<(usize, Option<[OwnedFd; 2]>)> {
    let mut space = [MaybeUninit::uninit(); TWO_DESCRIPTORS];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let read = rustix::io::retry_on_intr(|| {
        recvmsg(&socket, &mut [IoSliceMut::new(text)], &mut attached, RecvFlags::empty())
    })?;
    let ends = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut ends) => Some([ends.next()?, ends.next()?]),
        _ => None,
    });
    Ok((read.bytes, ends))
}
