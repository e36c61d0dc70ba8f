//! Logical devices, and the names that select them. All share the process's memory and threads.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::LazyLock;

use millrace_proto::ConfigProto;
use millrace_tensor::{Result, bail, ensure, error};
use parking_lot::Mutex;

/// The name of this process in the names of its devices.
pub const LOCAL_TASK: &str = "/job:localhost/replica:0/task:0";

/// The most logical CPUs that can be asked for at once.
const MOST_CPUS: u32 = 4096;

/// The most bytes in all devices' names. They are never freed, and another process may choose them.
const MOST_NAME_BYTES: usize = 16 << 20;

/// A name that may leave parts out, such as `CPU:1` or `/job:localhost/device:CPU:*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeviceSpec {
    job: Option<String>,
    replica: Option<u32>,
    task: Option<u32>,
    kind: Option<String>,
    id: Option<u32>,
}

/// A word, or `Some(None)` for `*`.
fn word(text: &str) -> Option<Option<String>> {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    (is_word || text == "*").then(|| is_word.then(|| text.to_owned()))
}

/// A number, or `Some(None)` for `*`.
fn number(text: &str) -> Option<Option<u32>> {
    match text {
        "*" => Some(None),
        _ => text.parse::<i32>().ok()?.try_into().ok().map(Some),
    }
}

impl DeviceSpec {
    /// Reads a name. The empty one matches every device.
    pub fn parse(name: &str) -> Result<Self> {
        let mut spec = Self::default();
        let mut parts = name.split('/').filter(|part| !part.is_empty());
        (parts.try_for_each(|part| spec.read_part(part)))
            .ok_or_else(|| error!(InvalidArgument, "Malformed device specification '{name}'"))?;
        Ok(spec)
    }

    /// The device's number, if the name gives one.
    pub fn id(&self) -> Option<u32> {
        self.id
    }

    fn read_part(&mut self, part: &str) -> Option<()> {
        match part.split_once(':')? {
            ("job", job) => self.job = word(job)?,
            ("replica", replica) => self.replica = number(replica)?,
            ("task", task) => self.task = number(task)?,
            ("device", device) => {
                let (kind, id) = device.split_once(':').unwrap_or((device, "*"));
                (self.kind, self.id) = (word(kind)?, number(id)?);
            }
            (kind @ ("cpu" | "gpu" | "CPU" | "GPU"), id) => {
                (self.kind, self.id) = (Some(kind.to_uppercase()), number(id)?);
            }
            _ => return None,
        }
        Some(())
    }

    /// The same name, without the parts that choose among a task's devices.
    #[must_use]
    pub fn task(&self) -> Self {
        Self {
            kind: None,
            id: None,
            ..self.clone()
        }
    }

    /// Whether `device` has every part that this name gives.
    pub fn matches(&self, device: &Device) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, actual: &Option<T>) -> bool {
            wanted.is_none() || wanted == actual
        }
        let full = &device.spec;
        fits(&self.job, &full.job)
            && fits(&self.replica, &full.replica)
            && fits(&self.task, &full.task)
            && fits(&self.kind, &full.kind)
            && fits(&self.id, &full.id)
    }

    /// The name with the parts of both, unless they disagree on one.
    pub fn merged(&self, other: &Self) -> Option<Self> {
        fn both<T: Clone + PartialEq>(a: &Option<T>, b: &Option<T>) -> Option<Option<T>> {
            (a.is_none() || b.is_none() || a == b).then(|| a.clone().or_else(|| b.clone()))
        }
        Some(Self {
            job: both(&self.job, &other.job)?,
            replica: both(&self.replica, &other.replica)?,
            task: both(&self.task, &other.task)?,
            kind: both(&self.kind, &other.kind)?,
            id: both(&self.id, &other.id)?,
        })
    }

    /// Whether it names CPUs, or no kind of device at all.
    pub fn may_be_cpu(&self) -> bool {
        self.kind.as_ref().is_none_or(|kind| kind == "CPU")
    }
}

impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(job) = &self.job {
            write!(f, "/job:{job}")?;
        }
        if let Some(replica) = self.replica {
            write!(f, "/replica:{replica}")?;
        }
        if let Some(task) = self.task {
            write!(f, "/task:{task}")?;
        }
        match (&self.kind, self.id) {
            (Some(kind), Some(id)) => write!(f, "/device:{kind}:{id}"),
            (Some(kind), None) => write!(f, "/device:{kind}:*"),
            (None, _) => Ok(()),
        }
    }
}

/// A device. There is one of each name, and it lasts as long as the process, so that a handle can
/// name its device after its context has gone.
#[derive(Debug, PartialEq, Eq)]
pub struct Device {
    spec: DeviceSpec,
    name: CString,
    kind: CString,
}

/// Every device that has been named.
struct Known {
    devices: BTreeMap<DeviceSpec, &'static Device>,
    name_bytes: usize,
}

static KNOWN: Mutex<Known> = Mutex::new(Known::NONE);

impl Known {
    const NONE: Self = Self {
        devices: BTreeMap::new(),
        name_bytes: 0,
    };

    fn device(&mut self, spec: DeviceSpec) -> Result<&'static Device> {
        if !self.devices.contains_key(&spec)
            && self.name_bytes + spec.to_string().len() > MOST_NAME_BYTES
        {
            bail!(
                ResourceExhausted,
                "the names of all devices may take up to {MOST_NAME_BYTES} bytes"
            );
        }
        Ok(self.keep(spec))
    }

    /// The same, whatever the limit.
    fn keep(&mut self, spec: DeviceSpec) -> &'static Device {
        self.devices.entry(spec.clone()).or_insert_with(|| {
            let name = spec.to_string();
            self.name_bytes += name.len();
            Box::leak(Box::new(Device {
                name: CString::new(name).unwrap_or_default(),
                kind: CString::new(spec.kind.as_deref().unwrap_or_default()).unwrap_or_default(),
                spec,
            }))
        })
    }
}

impl Device {
    /// The first CPU of this process.
    #[inline]
    pub fn host() -> &'static Self {
        static HOST: LazyLock<&Device> = LazyLock::new(|| Device::local("CPU"));
        &HOST
    }

    /// Where a packed handle is said to be if its parts are on different devices.
    pub fn composite() -> &'static Self {
        Self::local("COMPOSITE")
    }

    /// The CPUs of this process that `device_count` asks for: one, unless it says otherwise.
    pub fn configured(config: &ConfigProto) -> Result<Vec<&'static Self>> {
        let count = config.device_count.get("CPU").copied().unwrap_or(1);
        if count <= 0 {
            bail!(NotFound, "a CPU is needed, but device_count gives {count}");
        }
        Self::cpus(LOCAL_TASK, count)
    }

    /// `count` CPUs of the task that `task` names.
    pub fn cpus(task: &str, count: i32) -> Result<Vec<&'static Self>> {
        let spec = DeviceSpec::parse(task)?;
        ensure!(
            spec.job.is_some() && spec.replica.and(spec.task).is_some() && spec.kind.is_none(),
            "'{task}' must name a job, a replica and a task, and no device"
        );
        let count = (u32::try_from(count).ok().filter(|&n| n <= MOST_CPUS)).ok_or_else(|| {
            error!(
                InvalidArgument,
                "there can be up to {MOST_CPUS} logical CPUs, not {count}"
            )
        })?;
        (0..count).map(|id| Self::of(&spec, "CPU", id)).collect()
    }

    /// The device with this full name.
    pub fn named(name: &str) -> Result<&'static Self> {
        let spec = DeviceSpec::parse(name).unwrap_or_default();
        match (&spec.job, spec.replica.and(spec.task), &spec.kind, spec.id) {
            (Some(_), Some(_), Some(kind), Some(id)) => Self::of(&spec, kind, id),
            _ => bail!(
                InvalidArgument,
                "'{name}' is no full device name: /job:NAME/replica:N/task:N/device:TYPE:N"
            ),
        }
    }

    fn of(task: &DeviceSpec, kind: &str, id: u32) -> Result<&'static Self> {
        KNOWN.lock().device(Self::spec_of(task, kind, id))
    }

    fn spec_of(task: &DeviceSpec, kind: &str, id: u32) -> DeviceSpec {
        DeviceSpec {
            kind: Some(kind.to_owned()),
            id: Some(id),
            ..task.clone()
        }
    }

    fn local(kind: &str) -> &'static Self {
        let task = DeviceSpec::parse(LOCAL_TASK).expect("the local task's name is valid");
        KNOWN.lock().keep(Self::spec_of(&task, kind, 0))
    }

    /// The full name.
    pub fn name(&self) -> &CStr {
        &self.name
    }

    /// The parts of its name.
    pub fn spec(&self) -> &DeviceSpec {
        &self.spec
    }

    /// The type, such as `CPU`.
    pub fn kind(&self) -> &CStr {
        &self.kind
    }

    /// The number among its task's devices of that type.
    pub fn id(&self) -> u32 {
        self.spec.id.unwrap_or_default()
    }

    /// Whether the two are one device.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spec.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use millrace_tensor::Code;

    use super::*;

    #[test]
    fn new_names_are_refused_past_the_limit_and_old_ones_are_not() {
        let job = "j".repeat(MOST_NAME_BYTES / 3);
        let cpu = |id| DeviceSpec::parse(&format!("/job:{job}/replica:0/task:0/cpu:{id}")).unwrap();
        let mut known = Known::NONE;
        let first = known.device(cpu(0)).unwrap();
        assert!(!known.device(cpu(1)).unwrap().is(first));
        let refusal = known.device(cpu(2)).err().map(|error| error.code());
        assert_eq!(refusal, Some(Code::ResourceExhausted));
        assert!(known.device(cpu(0)).unwrap().is(first));
    }
}
