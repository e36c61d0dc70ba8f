//! The names under which queues and iterators are kept.

use millrace_exec::Setup;
use millrace_tensor::Result;

/// The container and the name of the resource that a node makes. Without a `shared_name` it is
/// the node's own; the attributes tell apart eager ops, which are all named after their op.
pub(crate) fn resource_name<'a>(setup: &Setup<'a>) -> Result<(&'a str, String)> {
    let attrs = setup.attrs();
    let name = match attrs.string("shared_name")? {
        "" => format!("_{} {} {attrs}", setup.scope(), setup.name()),
        shared => shared.to_owned(),
    };
    Ok((attrs.string("container")?, name))
}
