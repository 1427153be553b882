//! Once it is under way, the driver allocates nothing for an operation.

use crate::fixture::{Rivals, with_server};
use pgversus::driver::{Clients, Extent, Options, Program, Threads};
use pgversus::experiment::{
    DATABASE, Driving, Load, ParameterFile, ParameterKind, Protocol, Query, ScriptSource,
};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_thousand_operations_allocate_no_more_than_one() {
    with_server(|server| {
        let rivals = Rivals::new(server);
        rivals.ours("-i").expect_code(0);
        rivals.sandbox.write("q.csv", "1,one\n22,\n333,three\n".repeat(100));
        let (file, _) = ParameterFile::check(rivals.sandbox.path("q.csv"), vec![None; 2]).unwrap();
        ParameterFile::load_all(vec![(&file, vec![vec![ParameterKind::Text]; 2])]).unwrap();
        let query = Some(Query { parameters: Some(Arc::new(file)), ..Query::default() });
        let captures = "\\set d random_gaussian(1, 9, 2) / 3.0\nSELECT (:d)::float8 AS e \\gset\n\\if :e > 1\n\\sleep 1 us\n\\endif";
        let scripts = [
            ScriptSource::builtin("select-only").unwrap(),
            ScriptSource::builtin("simple-update").unwrap(),
            ScriptSource { name: "captures".into(), text: captures.into(), ..ScriptSource::default() },
            ScriptSource { text: "SELECT $1::int, $2::text".into(), query, ..ScriptSource::default() },
        ];
        for (protocol, rate) in
            [(Protocol::Simple, None), (Protocol::Extended, Some(50_000.0)), (Protocol::Prepared, None)]
        {
            let driving = Driving { rate, per_command: true, ..Driving::default() };
            let options =
                Options { protocol, scale: 1, variables: &[], allow_shell: false, driving, preamble: "" };
            // The simple protocol cannot send a query.
            let scripts = &scripts[..scripts.len() - usize::from(protocol == Protocol::Simple)];
            let program = Arc::new(Program::compile(scripts, &options).unwrap());
            let mut clients = Clients::open(
                &server.target(DATABASE),
                &program,
                Load { clients: 4, threads: 1 },
                1,
                &pgversus::host::clock::SideClock::start(),
            )
            .unwrap();
            let threads = Threads::start(1).unwrap();
            let [_warming_up, one, thousand] = [1000, 1, 1000].map(|operations| {
                let before = ALLOCATIONS.get();
                clients.run(&threads, Extent::Operations(operations)).unwrap();
                ALLOCATIONS.get() - before
            });
            assert!(one > 0 && thousand <= one, "{protocol}: {one} and {thousand}");
        }
    });
}
