//! The choice between the host and the rest as a minimum cut. It leaves out conversions, the cap
//! and every partition but the first, so it gives a lower bound, and is exact where they are moot.

use super::{Picks, Problem};
use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

const UNCUT: u64 = u64::MAX >> 2;

pub fn relax(problem: &Problem) -> (u64, Picks) {
    let count = problem.choices.len();
    let mut graph = DiGraph::<(), u64>::with_capacity(count + 2, 4 * count);
    (0..count).for_each(|_| _ = graph.add_node(()));
    let (host, device) = (graph.add_node(()), graph.add_node(()));
    let (mut base, mut host_only) = (0, 0u64);
    // A node that has only one side is that side's terminal.
    let mut vertex = |node: usize| {
        let cost = |side| problem.cheapest(node, side).map(|pick| problem.choices[node][pick].cost);
        let (on_host, on_device) = (cost(false).unwrap_or(UNCUT), cost(true).unwrap_or(UNCUT));
        base += on_host.min(on_device);
        host_only = host_only.saturating_add(on_host);
        let own = NodeIndex::new(node);
        match on_host.checked_sub(on_device) {
            _ if on_device == UNCUT => return host,
            _ if on_host == UNCUT => return device,
            Some(saved) => graph.add_edge(own, device, saved),
            None => graph.add_edge(host, own, on_device - on_host),
        };
        own
    };
    let vertices: Vec<NodeIndex> = (0..count).map(&mut vertex).collect();
    for net in problem.nets.iter().filter(|net| net.transfer > 0) {
        let ends = net.readers.iter().chain(&net.from).map(|&node| vertices[node]);
        let mut ends: Vec<_> =
            ends.chain((net.is_output || net.from.is_none()).then_some(host)).collect();
        ends.sort_unstable();
        ends.dedup();
        // The net pays once if its ends are on both sides.
        match ends[..] {
            [] | [_] => {}
            [.., a, b] if (a, b) == (host, device) => base += net.transfer,
            [a, b] => graph.extend_with_edges([(a, b, net.transfer), (b, a, net.transfer)]),
            _ => {
                let (enter, leave) = (graph.add_node(()), graph.add_node(()));
                graph.add_edge(enter, leave, net.transfer);
                for end in ends {
                    graph.extend_with_edges([(end, enter, UNCUT), (leave, end, UNCUT)]);
                }
            }
        }
    }
    let (cut, flows) = petgraph::algo::dinics(&graph, host, device);
    // What can still send flow to the device is on its side; ties go to the host.
    let (mut is_delegated, mut pending) = (vec![false; graph.node_count()], vec![device]);
    while let Some(vertex) = pending.pop() {
        if !std::mem::replace(&mut is_delegated[vertex.index()], true) {
            let entering = graph.edges_directed(vertex, Direction::Incoming);
            let open = entering.filter(|edge| flows[edge.id().index()] < *edge.weight());
            let used = graph.edges(vertex).filter(|edge| flows[edge.id().index()] > 0);
            pending.extend(open.map(|edge| edge.source()).chain(used.map(|edge| edge.target())));
        }
    }
    let picks = problem.picks_for(|node| is_delegated[vertices[node].index()]);
    (host_only.min(base + cut + problem.partition_price), picks)
}
