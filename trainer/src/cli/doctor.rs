//! `trainer doctor`: what can train here, and whether a GPU agrees with the CPU.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use deepframe_runtime::cli::notice;
use deepframe_runtime::model::Map;
use deepframe_runtime::sample::noise::Stream;
use ndarray::Array3;

use crate::data::{Exemplar, Scaling, Surface};
use crate::learn::{Family, Fit, Trial};
use crate::network::Texture;
use crate::session::{Device, gpus};

/// Rounding alone is far below this. The odd unit on the other side of its kink is the rest.
const MOST_DIFFERENCE: f32 = 0.02;

pub(super) fn doctor() -> Result<()> {
    let say = |topic: &str, finding: String| writeln!(io::stdout(), "{topic:<14}{finding}");
    say("trainer", env!("CARGO_PKG_VERSION").into())?;
    let mpi =
        if cfg!(feature = "mpi") { "built in" } else { "not built in; it needs `--features mpi`" };
    say("MPI", mpi.into())?;
    say("GPUs", gpus().map_or_else(|reason| format!("none: {reason}"), |names| names.join(", ")))?;
    // The first library to load is the only one, so CUDA's must have its chance first.
    let cuda = Device::cuda(0, &|text| notice(text));
    let cpu = Device::cpu(&|text| notice(text))?;
    let (path, version) = cpu.library();
    say("ONNX Runtime", format!("{version}, {}", path.display()))?;

    let time = |trial: &Trial| {
        format!("a texture's update takes {:.1} ms", 1e3 * trial.update_time.as_secs_f64())
    };
    let on_cpu = trial(&cpu, 0)?;
    say("cpu", format!("{} on {} threads", time(&on_cpu), rayon::current_num_threads()))?;
    let on_gpu = match cuda {
        Ok(cuda) => trial(&cuda, 0)?,
        Err(reason) => return Ok(say("cuda", reason.to_string())?),
    };
    let difference = on_gpu.difference_from(&on_cpu);
    say(
        "cuda",
        format!("{}; its gradient is {difference:.1e} of its norm from the CPU's", time(&on_gpu)),
    )?;
    ensure!(
        difference <= MOST_DIFFERENCE,
        "the GPU's gradient is not the CPU's; train with --device cpu"
    );
    Ok(())
}

/// The default texture fit, on a photo of coloured noise.
fn trial(device: &Device, seed: u64) -> Result<Trial> {
    let photo = Array3::from_shape_fn((128, 128, 3), |(y, x, channel)| {
        Stream::new(channel as u64).split(y as u64 / 2).uniform(x as u64 / 4)
    });
    let surface = Surface {
        photos: vec![photo],
        maps: vec![Map { name: "image".into(), channels: 3, bits: 8 }],
    };
    let data = Exemplar::new(surface, Some(1), Scaling::Whitened, false)?;
    let (family, network) =
        (Family::Texture, Texture { channels: 3, architecture: Texture::DEFAULT });
    let mut recipe = family.recipe(family.default_rule(), family.default_ascent());
    recipe.seed = seed;
    Ok(Trial::run(&Fit::new(&network, &data, recipe)?, device)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_comparison_passes_the_same_gradient_and_no_other() {
        let cpu = Device::cpu(&|_| ()).unwrap();
        let [first, again, other] = [0, 0, 1].map(|seed| trial(&cpu, seed).unwrap());
        assert_eq!(again.difference_from(&first), 0.0);
        assert!(other.difference_from(&first) > 10.0 * MOST_DIFFERENCE);
    }
}
