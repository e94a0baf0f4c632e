//! The listener of the Redis protocol, on loopback, in front of a store in memory.

use std::{net::SocketAddr, sync::LazyLock};

use idlease_client::{Client, Definition};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
};

static SERVER: LazyLock<(Runtime, SocketAddr)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let address = runtime.block_on(async {
        let client = Client::in_memory();
        let dated = Definition::new("d").format("{yy}{seq:9}").timezone("UTC");
        for definition in [Definition::new("n"), Definition::new("p").partitioned().strict(), dated]
        {
            client.ensure(definition).await.unwrap();
        }
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (mut options, resp) = (idlease_server::Options::default(), bind().await);
        let address = resp.local_addr().unwrap();
        (options.resp, options.allow_anonymous) = (Some(resp), true);
        options.tokens.add_admin("token").unwrap();
        tokio::spawn(idlease_server::serve(bind().await, client, options, std::future::pending()));
        address
    });
    (runtime, address)
});

/// Whatever a connection sends, in two parts, it is answered in whole lines and ends.
pub fn connection(text: &str) {
    let (runtime, address) = &*SERVER;
    runtime.block_on(async {
        let (mut stream, mut replies) = (TcpStream::connect(address).await.unwrap(), Vec::new());
        let (first, second) = text.as_bytes().split_at(text.len() / 2);
        let exchange = async {
            stream.set_nodelay(true)?;
            stream.write_all(first).await?;
            tokio::task::yield_now().await;
            stream.write_all(second).await?;
            stream.shutdown().await?;
            stream.read_to_end(&mut replies).await
        };
        // The server may close first, which can cut a reply short.
        assert!(exchange.await.is_err() || replies.is_empty() || replies.ends_with(b"\r\n"));
    });
}
