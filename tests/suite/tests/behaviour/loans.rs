//! Memory that a kernel shares with other code: a foreign kernel on its own stream, or on the CPU the test itself.

use std::ffi::c_void;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{ptr, slice};

use warpring::{AskError, Error, ForeignMemory, LaunchOptions};
use warpring_suite_actors::rounds::Habits;
use warpring_suite_actors::{Crew, Scale};

use crate::checkpoints::{restore, save};
use crate::driver;
use crate::harness::{Outcome, Target, cases, eventually, start};
use crate::rounds;

cases!(CASES on ALL:
    handlers_wait_for_a_loan_and_for_the_work_on_it,
    adopted_memory_is_used_in_place_and_outlives_every_loan,
    a_run_waits_while_its_views_are_lent,
    a_shutdown_waits_for_a_loan_and_then_names_it,
);

cases!(CAPTURES on CUDA: nothing_spoils_another_threads_graph_capture);

pub const TIMES: u32 = 20_000;

/// Adds `TIMES` to four numbers. On a GPU that work has only started when this returns its stream.
pub fn count_up(target: Target, address: u64) -> *mut c_void {
    if target != Target::Cpu {
        driver::enter_context();
        return driver::count_up(address, 4, TIMES);
    }
    // SAFETY: the caller has these numbers to itself.
    let numbers = unsafe { &mut *ptr::with_exposed_provenance_mut::<[f32; 4]>(address as usize) };
    *numbers = numbers.map(|number| number + TIMES as f32);
    ptr::null_mut()
}

pub fn read(target: Target, address: u64, size: usize) -> Vec<u8> {
    if target == Target::Cpu {
        // SAFETY: the caller has a loan of these bytes.
        return unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), size)
        }
        .to_vec();
    }
    let mut bytes = vec![0; size];
    driver::enter_context();
    driver::download(address, &mut bytes);
    bytes
}

async fn handlers_wait_for_a_loan_and_for_the_work_on_it(target: Target) -> Outcome {
    let runtime = target.runtime();
    let crews = runtime.launch_actors::<Crew>("crews", 1, LaunchOptions::default()).await?;
    let others = runtime.launch_actors::<Crew>("others", 1, LaunchOptions::default()).await?;
    let crew = crews.actor(0)?;
    let (input, out) =
        (crews.shared_buffer(&[0f32; 4]).await?, crew.owned_buffer(&[0f32; 4]).await?);
    for way in 1..=3 {
        let loan = crews.lend_buffer(input).await?;
        assert_eq!(loan.len(), 4);
        let total = start(crew.ask(Scale { input, out, factor: 1.0 })).await;
        assert!(matches!(crews.free_buffer(input).await, Err(Error::Invalid(_))));
        let foreign = Scale { input, out, factor: 1.0 };
        assert!(
            matches!(others.actor(0)?.ask(foreign).await, Err(AskError::Fault(_))),
            "other kernels go on"
        );
        let stream = count_up(target, loan.address());
        match way {
            1 => loan.give_back().await?,
            // SAFETY: the stream is never destroyed, and has all the work on this memory.
            2 => drop(unsafe { loan.give_back_after(stream) }),
            _ => drop(loan),
        }
        // The handler adds each number's index.
        assert_eq!(total.await?, (4 * way * TIMES + 6) as f32);
    }
    Ok(())
}

async fn adopted_memory_is_used_in_place_and_outlives_every_loan(target: Target) -> Outcome {
    let runtime = target.runtime();
    let crews = runtime.launch_actors::<Crew>("crews", 1, LaunchOptions::default()).await?;
    let (crew, owner, mut on_host) = (crews.actor(0)?, Arc::new(()), [[1f32; 4]; 2]);
    let [from, to] = on_host.each_mut().map(|numbers| match target {
        Target::Cpu => numbers.as_mut_ptr().expose_provenance() as u64,
        _ => {
            driver::enter_context();
            driver::upload(numbers)
        }
    });
    // SAFETY: the memory outlives the owner's clones, and the test touches it again only in a loan.
    let memory = |address| unsafe { ForeignMemory::<f32>::new(address, 4, Arc::clone(&owner)) };
    assert!(matches!(crews.adopt_shared(memory(from + 1)).await, Err(Error::Invalid(_))));
    let stream = count_up(target, from);
    // SAFETY: the stream is never destroyed, and has all the work on this memory.
    let input = crews.adopt_shared(unsafe { memory(from).after(stream) }).await?;
    let out = crew.adopt_owned(memory(to)).await?;
    crew.ask(Scale { input, out, factor: 2.0 }).await?;
    let expected = [40_002f32, 40_003.0, 40_004.0, 40_005.0];

    let second = restore(Target::Cpu, save(&runtime).await).await;
    assert_eq!(second.kernel::<Crew>("crews")?.read_buffer(out).await?, expected);

    crews.free_buffer(input).await?;
    eventually(|| Arc::strong_count(&owner) == 2);
    let loan = crews.lend_buffer(out).await?;
    runtime.shutdown().await?;
    drop((runtime, crews, crew));
    assert_eq!((loan.address(), Arc::strong_count(&owner)), (to, 2));
    assert_eq!(read(target, to, 16), expected.map(f32::to_le_bytes).as_flattened());
    drop(loan);
    eventually(|| Arc::strong_count(&owner) == 1);
    Ok(())
}

async fn a_run_waits_while_its_views_are_lent(target: Target) -> Outcome {
    let runtime = rounds::runtime(target);
    let kernel = rounds::creatures(&runtime, 100, Habits::default()).await;
    assert!(matches!(kernel.lend_views().await, Err(Error::Invalid(_))), "no round has run");
    kernel.run(1).await?;
    let mut reports = kernel.start(u64::MAX).await?;
    let mut seen = Vec::new();
    for _ in 0..3 {
        let loan = kernel.lend_views().await?;
        let views = || read(target, loan.address(), loan.len() * 4);
        let before = views();
        std::thread::sleep(Duration::from_millis(20));
        assert!(views() == before && loan.len() >= 100 && !seen.contains(&before));
        seen.push(before);
        let last = kernel.last_round()?.rounds;
        loan.give_back().await?;
        while reports.next().await.unwrap()?.rounds < last + 2 {}
    }
    Ok(())
}

async fn a_shutdown_waits_for_a_loan_and_then_names_it(target: Target) -> Outcome {
    for is_given_back in [true, false] {
        let patience = Duration::from_secs(if is_given_back { 60 } else { 2 });
        let runtime = target.builder().stall_timeout(patience).build()?;
        let crews = runtime.launch_actors::<Crew>("crews", 1, LaunchOptions::default()).await?;
        let crew = crews.actor(0)?;
        let (input, out) = (crews.shared_buffer(&[1f32]).await?, crew.owned_buffer(&[0f32]).await?);
        let mut loan = Some(crews.lend_buffer(input).await?);
        let total = start(crew.ask(Scale { input, out, factor: 3.0 })).await;
        let shutdown = start(runtime.shutdown()).await;
        loan.take_if(|_| is_given_back);
        match shutdown.await {
            Ok(()) => assert!(is_given_back && total.await? == 3.0),
            Err(error) => assert!(
                !is_given_back && error.to_string().contains("lent") && total.await.is_err(),
                "{error}"
            ),
        }
    }
    Ok(())
}

async fn nothing_spoils_another_threads_graph_capture(target: Target) -> Outcome {
    /// Calls the driver when it is dropped, as the owner of device memory does.
    struct Owner(mpsc::Sender<()>);

    impl Drop for Owner {
        fn drop(&mut self) {
            driver::enter_context();
            driver::allocate_and_free();
            self.0.send(()).unwrap();
        }
    }

    driver::enter_context();
    let (address, (dropped, was_dropped)) = (driver::upload(&[0f32; 4]), mpsc::channel());
    let stream = count_up(target, address);
    driver::begin_capture(stream);
    let runtime = target.runtime();
    let crews = runtime.launch_actors::<Crew>("crews", 1, LaunchOptions::default()).await?;
    // SAFETY: the memory is never freed, and the test touches it again only in a loan.
    let input = crews
        .adopt_shared(unsafe { ForeignMemory::<f32>::new(address, 4, Owner(dropped)) })
        .await?;
    let crew = crews.actor(0)?;
    let out = crew.owned_buffer(&[0f32; 4]).await?;
    assert_eq!(crew.ask(Scale { input, out, factor: 1.0 }).await?, (4 * TIMES + 6) as f32);
    driver::end_capture(stream);

    // Each loan ends during a capture on the very stream whose earlier work it must wait for.
    for way in 2..=4 {
        let loan = crews.lend_buffer(input).await?;
        let stream = count_up(target, loan.address());
        driver::begin_capture(stream);
        match way {
            2 => loan.give_back().await?,
            // SAFETY: the stream is never destroyed, and has all the work on this memory.
            3 => unsafe { loan.give_back_after(stream) }.await?,
            _ => drop(loan),
        }
        assert_eq!(
            crew.ask(Scale { input, out, factor: 1.0 }).await?,
            (4 * way * TIMES + 6) as f32
        );
        driver::end_capture(stream);
    }

    driver::begin_capture(stream);
    save(&runtime).await;
    crews.free_buffer(input).await?;
    was_dropped.recv()?;
    runtime.shutdown().await?;
    driver::end_capture(stream);
    Ok(())
}
