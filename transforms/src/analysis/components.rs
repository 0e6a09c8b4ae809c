//! Orders the nodes of a graph so that each follows those that it leads to, as far as cycles allow.

/// The strongly connected components, by Tarjan's algorithm without recursion.
pub struct Components {
    /// Every node, in the order in which a depth-first search leaves them.
    pub postorder: Vec<usize>,
    /// Each node's component. An edge never leads to a greater one.
    pub of: Vec<usize>,
    /// Whether each node leads back to itself.
    pub is_in_cycle: Vec<bool>,
}

const UNSEEN: usize = usize::MAX;

impl Components {
    pub fn new<I: Iterator<Item = usize>>(nodes: usize, successors: impl Fn(usize) -> I) -> Self {
        let (mut postorder, mut of) = (Vec::with_capacity(nodes), vec![UNSEEN; nodes]);
        // The lowest place on `unassigned` that each node is known to reach.
        let (mut low, mut unassigned, mut count) = (vec![UNSEEN; nodes], Vec::new(), 0);
        for root in 0..nodes {
            let (mut path, mut next) = (Vec::new(), Some(root));
            loop {
                if let Some(node) = next.filter(|&node| low[node] == UNSEEN) {
                    low[node] = unassigned.len();
                    path.push((node, unassigned.len(), successors(node)));
                    unassigned.push(node);
                } else if let (Some(seen), Some(&(node, ..))) = (next.filter(|&seen| of[seen] == UNSEEN), path.last()) {
                    low[node] = low[node].min(low[seen]);
                }
                let Some((node, place, rest)) = path.last_mut() else { break };
                next = rest.next();
                if next.is_none() {
                    if low[*node] == *place {
                        unassigned.drain(*place..).for_each(|member| of[member] = count);
                        count += 1;
                    }
                    postorder.push(*node);
                    next = path.pop().map(|(node, ..)| node);
                }
            }
        }
        let is_in_cycle = (0..nodes).map(|node| successors(node).any(|next| of[next] == of[node])).collect();
        Self { postorder, of, is_in_cycle }
    }
}
