%% Erlang's side of the actor-to-actor rows. `src/tokens/route.rs` defines the work and checks it.
%%! +P 2000000
-module(tokens).
-export([main/1]).

main([Route | Numbers]) ->
    [Actors, Tokens, Hops] = [list_to_integer(Number) || Number <- Numbers],
    Main = self(),
    Pids = [spawn(fun() -> start(Route, Main) end) || _ <- lists:seq(1, Actors)],
    Table = list_to_tuple(Pids),
    %% Processes read a persistent term without copying it.
    persistent_term:put(?MODULE, Table),
    lists:foreach(
        fun({Pid, Next}) -> Pid ! {next, Next} end, lists:zip(Pids, tl(Pids) ++ [hd(Pids)])
    ),
    Starts = [
        {element(N * (Actors div Tokens) + 1, Table), token(Route, N, Hops - 1)}
     || N <- lists:seq(0, Tokens - 1)
    ],
    serve(Starts, Pids).

token("ring", _, Left) -> Left;
token("random", Number, Left) -> {Left, (Number * 16#9E3779B9) band 16#FFFFFFFF}.

%% Takes a sample for each line of input, and prints its time and every process's visits.
serve(Starts, Pids) ->
    case io:get_line("") of
        eof ->
            ok;
        _ ->
            Start = erlang:monotonic_time(nanosecond),
            lists:foreach(fun({Pid, Token}) -> Pid ! Token end, Starts),
            lists:foreach(fun(_) -> receive finished -> ok end end, Starts),
            Time = erlang:monotonic_time(nanosecond) - Start,
            Visits = [[$\s, integer_to_binary(visits(Pid))] || Pid <- Pids],
            io:put_chars(iolist_to_binary([integer_to_binary(Time), Visits, $\n])),
            %% Otherwise a collection of this large heap could fall into the next sample.
            garbage_collect(),
            serve(Starts, Pids)
    end.

visits(Pid) ->
    Pid ! report,
    receive {visits, Visits} -> Visits end.

start(Route, Main) ->
    receive
        {next, Next} when Route =:= "ring" -> ring(Main, Next, 0);
        {next, _} -> random(Main, persistent_term:get(?MODULE), 0)
    end.

ring(Main, Next, Visits) ->
    receive
        report ->
            Main ! {visits, Visits},
            ring(Main, Next, 0);
        0 ->
            Main ! finished,
            ring(Main, Next, Visits + 1);
        Left ->
            Next ! Left - 1,
            ring(Main, Next, Visits + 1)
    end.

random(Main, Table, Visits) ->
    receive
        report ->
            Main ! {visits, Visits},
            random(Main, Table, 0);
        {0, _} ->
            Main ! finished,
            random(Main, Table, Visits + 1);
        {Left, Previous} ->
            Random = (Previous * 1664525 + 1013904223) band 16#FFFFFFFF,
            element(((Random * tuple_size(Table)) bsr 32) + 1, Table) ! {Left - 1, Random},
            random(Main, Table, Visits + 1)
    end.
