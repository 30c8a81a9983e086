//! Accepts connections. `axum::serve` has no limit on slow headers, on slow readers, nor on the number of clients.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: usize = 4096;

/// Returns once `stop` is cancelled and the requests under way are answered.
pub async fn serve(mut listener: TcpListener, router: Router, client_timeout: Duration, stop: CancellationToken) {
    let (graceful, permits) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(client_timeout);
    let mut accept = async || (permits.clone().acquire_owned().await, Listener::accept(&mut listener).await.0);
    while let Some((permit, stream)) = stop.run_until_cancelled(accept()).await {
        let _ = stream.set_nodelay(true);
        // A client that stops reading would otherwise keep its answer in memory for good.
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(client_timeout));
        let stream = TokioIo::new(Box::pin(stream));
        let connection = graceful.watch(http.serve_connection(stream, TowerToHyperService::new(router.clone())));
        tokio::spawn(async move { drop((connection.await, permit)) });
    }
    drop(listener);
    graceful.shutdown().await;
}
