//! Carries a cluster's connections, so that a test can cut or stall them. Nodes are known by their numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

#[derive(Default)]
struct Rules {
    /// Connections between these are closed.
    cut: BTreeSet<(u16, u16)>,
    /// Bytes from the first to the second are kept back.
    held: BTreeSet<(u16, u16)>,
}

#[derive(Default)]
struct Switch {
    rules: Mutex<Rules>,
    changed: Condvar,
    carried_bytes: AtomicUsize,
    /// The connection that takes the count past this is closed.
    drop_at_bytes: AtomicUsize,
}

impl Switch {
    /// False if the connection has to be closed.
    fn wait_to_pass(&self, way: (u16, u16)) -> bool {
        let is_held = |rules: &mut Rules| rules.held.contains(&way) && !rules.cut.contains(&way);
        !self.changed.wait_while(self.rules.lock().unwrap(), is_held).unwrap().cut.contains(&way)
    }

    /// False if the connection has to be closed.
    fn count(&self, size_bytes: usize) -> bool {
        let before = self.carried_bytes.fetch_add(size_bytes, Ordering::SeqCst);
        !(before + 1..=before + size_bytes).contains(&self.drop_at_bytes.load(Ordering::SeqCst))
    }

    fn pump(&self, way: (u16, u16), mut from: &TcpStream, mut to: &TcpStream) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(size @ 1..) = from.read(&mut buffer)
            && self.wait_to_pass(way)
            && self.count(size)
            && to.write_all(&buffer[..size]).is_ok()
        {}
        let _ = [from, to].map(|stream| stream.shutdown(Shutdown::Both));
    }

    fn carry(&self, (dialler, listener): (u16, u16), near: &TcpStream, target: &str) {
        let Ok(far) = TcpStream::connect(target) else { return };
        let _ = [near, &far].map(|stream| stream.set_nodelay(true));
        thread::scope(|scope| {
            scope.spawn(|| self.pump((listener, dialler), &far, near));
            self.pump((dialler, listener), near, &far);
        });
    }
}

#[derive(Default)]
pub struct Proxy {
    switch: Arc<Switch>,
    listeners: Mutex<BTreeMap<(u16, u16), Arc<TcpListener>>>,
}

impl Proxy {
    /// Passes what the first node dials at `address` on to the second, at `target`.
    pub(super) fn route(&self, way: (u16, u16), address: &str, target: String) {
        self.listeners.lock().unwrap().entry(way).or_insert_with(|| {
            let listener = Arc::new(TcpListener::bind(address).unwrap());
            let (accepting, switch) = (listener.clone(), self.switch.clone());
            thread::spawn(move || {
                while let Ok((near, _)) = accepting.accept() {
                    let (switch, target) = (switch.clone(), target.clone());
                    if !switch.rules.lock().unwrap().cut.contains(&way) {
                        thread::spawn(move || switch.carry(way, &near, &target));
                    }
                }
            });
            listener
        });
    }

    pub fn carried_bytes(&self) -> usize {
        self.switch.carried_bytes.load(Ordering::SeqCst)
    }

    pub fn drop_a_link_after(&self, size_bytes: usize) {
        self.switch.drop_at_bytes.store(self.carried_bytes() + size_bytes, Ordering::SeqCst);
    }

    fn change(&self, change: impl FnOnce(&mut Rules)) {
        change(&mut self.switch.rules.lock().unwrap());
        self.switch.changed.notify_all();
    }

    pub(super) fn cut(&self, one: u16, other: u16) {
        self.change(|rules| rules.cut.extend([(one, other), (other, one)]));
    }

    pub(super) fn hold(&self, from: u16, to: u16) {
        self.change(|rules| _ = rules.held.insert((from, to)));
    }

    pub(super) fn heal(&self) {
        self.change(|rules| *rules = Rules::default());
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.heal();
        for listener in self.listeners.lock().unwrap().values() {
            let _ = socket2::SockRef::from(&**listener).shutdown(Shutdown::Both);
        }
    }
}
