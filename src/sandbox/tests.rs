use super::*;

fn run(code: &str) -> Result<String, String> {
    Sandbox::open().unwrap().run(&Job { code, seconds: 1, input: None, call: None }).unwrap()
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_that_passes_a_limit_fails_with_the_reason() {
    for (code, reason) in [
        ("while True: pass", "time limit"),
        ("import time; time.sleep(100)", "time limit"),
        ("hoard = []\nwhile True: hoard.append(bytearray(1 << 27))", "MemoryError"),
        ("while True: print('x' * 9999)", "output limit"),
        ("import os; os.fork()", "not implemented"),
        ("import os; os.memfd_create('hoard')", "not implemented"),
        ("import resource as r; r.setrlimit(r.RLIMIT_AS, (-1, -1))", "not allowed"),
        ("import os; os._exit(0)", "stopped early"),
        ("raise SystemExit", "exited"),
    ] {
        assert!(run(code).is_err_and(|failure| failure.contains(reason)), "{code}: {:?}", run(code));
    }
    assert_eq!(run("import threading; threading.Thread(target=print, args=[7]).start()"), Ok("7\n".into()));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_has_no_way_to_the_users_files_network_or_environment() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (secret, port) = (folder.path().join("secret"), listener.local_addr().unwrap().port());
    std::fs::write(&secret, "kept").unwrap();
    for (code, reason) in [
        (format!("open({secret:?}).read()"), "No such file"),
        (format!("open({secret:?}, 'w').write('lost')"), "No such file"),
        ("open('/job/new', 'w')".into(), "Read-only"),
        ("open('/new', 'w')".into(), "Read-only"),
        ("open('/dev/shm/new', 'w')".into(), "Read-only"),
        (format!("import socket; socket.socket().connect(('127.0.0.1', {port}))"), "not implemented"),
        ("import os; os.environ['PATH']".into(), "KeyError"),
    ] {
        assert!(run(&code).is_err_and(|failure| failure.contains(reason)), "{code}: {:?}", run(&code));
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && std::fs::read_to_string(secret).unwrap() == "kept");
}
