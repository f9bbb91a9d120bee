//! Clusters on real servers, which `scripts/setup nats` installs.

mod actors;
mod bank;
mod calls;
mod failures;
mod load;
mod losses;
mod processes;
mod refusals;
mod servers;
mod stored;
mod troubles;
mod upgrades;

use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($module:ident::$name:ident,)*) => {
        vec![$(Trial::test(concat!(stringify!($module), "::", stringify!($name)), || {
            processes::block_on($module::$name());
            Ok(())
        })),*]
    };
}

fn main() {
    processes::be_a_node_if_asked();
    let trials = trials![
        failures::a_node_is_killed_at_each_step,
        failures::a_frozen_node_is_fenced,
        failures::a_leader_is_killed,
        failures::a_client_reconnects_and_retries,
        failures::nodes_join_and_hand_over,
        failures::everything_is_stopped_and_started_again,
        bank::the_money_is_kept_through_panics_slow_handlers_and_kills,
        losses::a_server_is_killed_under_large_batches,
        losses::streams_that_go_back_after_their_use_cost_nothing,
        losses::a_stream_that_is_recreated_and_grows_again_is_read_from_its_start,
        losses::a_lost_batch_halts_its_partition_alone_until_that_is_accepted,
        losses::what_waits_for_a_halted_partition_stops_no_other,
        losses::a_running_node_writes_a_lost_log_anew,
        losses::a_lost_dead_letter_costs_a_running_node_no_state,
        losses::a_sender_that_went_back_alone_halts,
        losses::a_lost_log_never_resets_a_state_silently,
        losses::lost_events_are_an_error_in_their_feed,
        troubles::a_slow_handler_delays_its_own_partition,
        troubles::a_handler_that_never_returns_costs_two_runtimes,
        troubles::a_partition_goes_to_a_node_that_has_memory_for_it,
        troubles::poison_and_dead_letters_outlast_their_node,
        upgrades::a_migration_that_panics_costs_one_state_or_message,
        upgrades::a_migration_may_enlarge_states_and_messages,
        upgrades::sends_to_a_missing_kernel_reach_it_once_it_is_added,
        servers::an_account_that_demands_limits_works,
        servers::a_lone_leaf_node_works,
        calls::the_keyed_calls_work_across_nodes,
        calls::a_batch_that_is_stored_twice_counts_once,
        calls::pressure_reaches_the_client_and_storage_stays_bounded,
        calls::a_commit_has_only_what_changed,
        refusals::a_malformed_batch_is_set_aside_and_stops_nothing,
        refusals::changed_batches_are_refused_or_taken,
        refusals::another_layout_is_refused_by_its_name,
        refusals::a_server_that_does_not_suit_is_refused,
        refusals::a_password_works_and_is_never_shown,
        stored::new_and_stored_streams_bring_everything_back,
        stored::what_version_1_left_in_sent_and_aside_opens,
        stored::float_keys_of_version_1_keep_their_states,
        stored::a_mark_is_kept_while_a_batch_of_its_client_waits,
        stored::states_messages_and_events_are_migrated,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
