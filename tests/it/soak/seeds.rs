//! Runs a trial for each of many seeds.

/// The results for the seeds below `seeds`, from `workers` threads, since a trial mostly waits.
pub fn for_each_seed<T: Send>(seeds: u64, workers: usize, trial: fn(u64) -> T) -> Vec<T> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for first in 0..workers as u64 {
            let share = (first..seeds).step_by(workers);
            threads.push(scope.spawn(move || share.map(trial).collect::<Vec<_>>()));
        }
        let results = threads.into_iter().map(|thread| thread.join().unwrap());
        results.flatten().collect()
    })
}
