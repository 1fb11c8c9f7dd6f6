//! Power from the hardware's own energy counters: RAPL for processors and memory, NVML for NVIDIA GPUs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;

use nvml_wrapper::Nvml;
use serde::{Deserialize, Serialize};

const POWERCAP: &str = "/sys/class/powercap";

/// Mean draw over some work. It includes whatever else the machine was doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Power {
    /// All packages and their memory.
    pub processor_watts: Option<f64>,
    /// Why there is no figure for the processors.
    pub reason: Option<String>,
    /// Each GPU that counts its energy.
    pub gpu_watts: Vec<f64>,
}

/// One RAPL counter, in microjoules.
struct Zone {
    file: PathBuf,
    /// The count starts again from zero past this.
    range: u64,
    last: u64,
    total: u64,
}

fn number(path: &Path) -> Result<u64, String> {
    let text = std::fs::read_to_string(path).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => "this user may not read the RAPL energy counters".to_owned(),
        _ => format!("cannot read {}: {error}", path.display()),
    })?;
    text.trim().parse().map_err(|_| format!("{} holds no number", path.display()))
}

/// Cores lie inside their package, `psys` around it, and `intel-rapl-mmio` repeats it, so none of those is added.
fn zones(powercap: &Path) -> Result<Vec<Zone>, String> {
    let mut zones = Vec::new();
    for entry in powercap.read_dir().into_iter().flatten().flatten() {
        let (folder, is_rapl) = (entry.path(), entry.file_name().to_string_lossy().starts_with("intel-rapl:"));
        let name = std::fs::read_to_string(folder.join("name")).unwrap_or_default();
        if is_rapl && (name.starts_with("package-") || name.trim() == "dram") {
            let (file, range) = (folder.join("energy_uj"), number(&folder.join("max_energy_range_uj"))?);
            zones.push(Zone { last: number(&file)?, file, range, total: 0 });
        }
    }
    if zones.is_empty() { Err("this machine has no RAPL energy counters".into()) } else { Ok(zones) }
}

/// Millijoules since the driver loaded; none for a GPU too old to count them.
fn gpu_counts(library: &Nvml) -> Vec<Option<u64>> {
    let count = |index: u32| library.device_by_index(index).ok()?.total_energy_consumption().ok();
    (0..library.device_count().unwrap_or(0)).map(count).collect()
}

pub struct Meter {
    zones: Result<Vec<Zone>, String>,
    gpus: Option<(Vec<Option<u64>>, Nvml)>,
    start: Instant,
}

impl Meter {
    pub fn start() -> Self {
        Self::with(Path::new(POWERCAP), Nvml::init().ok())
    }

    fn with(powercap: &Path, library: Option<Nvml>) -> Self {
        let gpus = library.map(|library| (gpu_counts(&library), library));
        Self { zones: zones(powercap), gpus, start: Instant::now() }
    }

    /// Call it every few minutes, so that no RAPL counter can wrap twice unseen.
    pub fn read(&mut self) {
        let advance = |zone: &mut Zone| {
            let now = number(&zone.file)?;
            zone.total += if now >= zone.last { now - zone.last } else { zone.range.saturating_sub(zone.last) + now };
            zone.last = now;
            Ok(())
        };
        if let Err(reason) = self.zones.iter_mut().flatten().try_for_each(advance) {
            self.zones = Err(reason);
        }
    }

    pub fn stop(self) -> Power {
        let seconds = self.start.elapsed().as_secs_f64();
        self.over(seconds)
    }

    fn over(mut self, seconds: f64) -> Power {
        self.read();
        let processor = self.zones.and_then(|zones| match zones.iter().map(|zone| zone.total).sum::<u64>() {
            0 => Err("the RAPL energy counters do not advance".to_owned()),
            microjoules => Ok(microjoules as f64 / 1e6 / seconds),
        });
        let counts = self.gpus.into_iter().flat_map(|(before, library)| before.into_iter().zip(gpu_counts(&library)));
        let gpu_watts = counts.filter_map(|(before, after)| Some(after?.checked_sub(before?)? as f64 / 1e3 / seconds));
        Power { processor_watts: processor.clone().ok(), reason: processor.err(), gpu_watts: gpu_watts.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_and_memory_are_added_once_across_a_wrap() {
        let folder = tempfile::tempdir().unwrap();
        let zones = [
            "intel-rapl:0 package-0",
            "intel-rapl:0:0 core",
            "intel-rapl:0:1 dram",
            "intel-rapl:1 psys",
            "intel-rapl-mmio:0 package-0",
        ];
        let set = |joules: u64| {
            for (zone, name) in zones.map(|zone| zone.split_once(' ').unwrap()) {
                let zone = folder.path().join(zone);
                std::fs::create_dir_all(&zone).unwrap();
                std::fs::write(zone.join("name"), format!("{name}\n")).unwrap();
                std::fs::write(zone.join("max_energy_range_uj"), "100000000\n").unwrap();
                std::fs::write(zone.join("energy_uj"), format!("{joules}000000\n")).unwrap();
            }
        };
        assert!(Meter::with(folder.path(), None).stop().reason.unwrap().contains("no RAPL"));
        set(90);
        assert!(Meter::with(folder.path(), None).stop().reason.unwrap().contains("do not advance"));
        let mut meter = Meter::with(folder.path(), None);
        set(60);
        meter.read();
        set(95);
        assert_eq!(meter.over(5.0).processor_watts, Some(2.0 * (70.0 + 35.0) / 5.0));
    }

    #[cfg(unix)]
    #[test]
    fn gpus_are_read_through_a_stand_in_for_nvml() {
        // Two GPUs: the first adds 600 J at each reading, and the second answers "not supported".
        const LIBRARY: &str = "
            int nvmlInit_v2(void) { return 0; }
            int nvmlShutdown(void) { return 0; }
            int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
            int nvmlDeviceGetHandleByIndex_v2(unsigned index, unsigned long *device) { *device = index + 1; return 0; }
            int nvmlDeviceGetTotalEnergyConsumption(unsigned long device, unsigned long long *millijoules) {
                static unsigned long long total;
                return device == 1 ? (*millijoules = total += 600000, 0) : 3;
            }";
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("nvml.c"), LIBRARY).unwrap();
        let mut compiler = std::process::Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o", "nvml.so", "nvml.c"]).current_dir(&folder);
        assert!(compiler.status().unwrap().success());
        let library = Nvml::builder().lib_path(folder.path().join("nvml.so").as_os_str()).init().unwrap();
        assert_eq!(Meter::with(folder.path(), Some(library)).over(2.0).gpu_watts, [300.0]);
    }
}
