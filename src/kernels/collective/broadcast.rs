//! Broadcasting down binary trees: one over the tasks, and then one within each task.

use millrace_tensor::{Result, Tensor};

use crate::Parcel;
use crate::exchange::Exchange;

/// Some members, of which the one at position `root` has the tensor first.
struct Tree {
    ranks: Vec<usize>,
    root: usize,
}

impl Tree {
    /// A root that is not first stands in front of all, and also keeps its own children.
    fn parent(&self, position: usize) -> Option<usize> {
        (position != self.root).then(|| match self.root {
            0 => (position - 1) / 2,
            root => (position / 2).checked_sub(1).unwrap_or(root),
        })
    }
}

fn trees(exchange: &Exchange<'_>, source: usize) -> Vec<Tree> {
    let within_task = |ranks: std::ops::Range<usize>| Tree {
        root: if ranks.contains(&source) {
            source - ranks.start
        } else {
            0
        },
        ranks: ranks.collect(),
    };
    let mut trees: Vec<_> = exchange.tasks().into_iter().map(within_task).collect();
    if trees.len() > 1 {
        let ranks: Vec<_> = trees.iter().map(|tree| tree.ranks[tree.root]).collect();
        let root = ranks.iter().position(|&rank| rank == source).unwrap_or(0);
        trees.insert(0, Tree { ranks, root });
    }
    trees
}

/// Gives every member the `count` elements of the source, which alone has an `input`.
pub(crate) async fn broadcast(
    exchange: &Exchange<'_>,
    source: usize,
    input: Option<&Tensor>,
    count: usize,
) -> Result<()> {
    let mut parcel = input.cloned().map(Parcel::of).unwrap_or_default();
    for (number, tree) in trees(exchange, source).iter().enumerate() {
        let Some(me) = tree.ranks.iter().position(|&rank| rank == exchange.rank) else {
            continue;
        };
        let suffix = |from: usize, to: usize| format!(":{number}:{from}:{to}");
        if let Some(parent) = tree.parent(me) {
            parcel = (exchange.receive(tree.ranks[parent], &suffix(parent, me), count)).await?;
        }
        for child in (0..tree.ranks.len()).filter(|&other| tree.parent(other) == Some(me)) {
            exchange.send(tree.ranks[child], &suffix(me, child), parcel.clone());
        }
    }
    exchange.store(0..count, parcel)
}
