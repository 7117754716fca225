use std::{array::from_fn, ops::RangeInclusive, path::Path};

use fastrand::Rng;
use ndarray::{Array, Array2, Array3, ArrayD, Dim, Dimension, array};
use strainwatch::transform::{Edges, Stencil, Transform};

use crate::support::rng;

const EDGES: [Edges<f64>; 5] = [Edges::Shrink, Edges::Clamp, Edges::Mirror, Edges::Wrap, Edges::Fill(-7.0)];

/// A random array, ghost zone and stride, and a weighted sum over some offsets.
struct Case<const N: usize> {
    input: ArrayD<f64>,
    ghost: [RangeInclusive<isize>; N],
    stride: [usize; N],
    edges: Edges<f64>,
    offsets: Vec<[isize; N]>,
}

impl<const N: usize> Case<N> {
    fn new(rng: &mut Rng, longest: usize, edges: Edges<f64>) -> Self {
        let shape: [usize; N] = from_fn(|_| rng.usize(1..=longest));
        let ghost: [_; N] = from_fn(|_| -rng.isize(0..4)..=rng.isize(0..4));
        let mut offsets = vec![ghost.clone().map(|range| *range.start()), ghost.clone().map(|range| *range.end())];
        offsets.extend((0..4).map(|_| ghost.clone().map(|range| rng.isize(range))));
        let input = ArrayD::from_shape_simple_fn(&shape[..], || rng.i16(..).into());
        Self { input, ghost, stride: from_fn(|_| rng.usize(0..4).max(1)), edges, offsets }
    }

    /// With little enough memory that the array is cut along every axis.
    fn transform(&self) -> Transform<f64, N> {
        let cell: usize = self.ghost.iter().map(|range| range.clone().count()).product();
        let memory = 100 * cell * rayon::current_num_threads();
        Transform::new(self.ghost.clone(), self.edges).stride(self.stride).memory(memory)
    }

    fn sum(&self, position: [usize; N], value: impl Fn([isize; N]) -> f64) -> f64 {
        let terms = self.offsets.iter().map(|&offset| value(offset)).chain(position.map(|index| index as f64));
        terms.fold(0.0, |sum, term| 3.0 * sum + term)
    }

    fn cell(&self, x: &Stencil<f64, N>) -> f64 {
        self.sum(x.position(), |offset| x[offset])
    }

    fn reference(&self) -> ArrayD<f64> {
        let centres: [Vec<usize>; N] = from_fn(|axis| {
            let (length, ghost) = (self.input.shape()[axis] as isize, &self.ghost[axis]);
            let all = if self.edges == Edges::Shrink { -ghost.start()..length - ghost.end() } else { 0..length };
            all.step_by(self.stride[axis]).map(|centre| centre as usize).collect()
        });
        ArrayD::from_shape_fn(&centres.each_ref().map(Vec::len)[..], |index| {
            let position: [usize; N] = from_fn(|axis| centres[axis][index[axis]]);
            self.sum(position, |offset| {
                let source: [usize; N] = from_fn(|axis| {
                    let (at, length) = (position[axis] as isize + offset[axis], self.input.shape()[axis] as isize);
                    (match self.edges {
                        Edges::Clamp => at.clamp(0, length - 1),
                        Edges::Wrap => at.rem_euclid(length),
                        Edges::Mirror => at.rem_euclid(2 * length).min((-1 - at).rem_euclid(2 * length)),
                        _ => at,
                    }) as usize
                });
                self.input.get(&source[..]).copied().unwrap_or(-7.0)
            })
        })
    }
}

fn create(path: &Path) -> hdf5::File {
    hdf5::File::with_options().with_fapl(|access| access.file_locking(false)).create(path).unwrap()
}

fn read(path: &Path, name: &str) -> ArrayD<f64> {
    hdf5::File::open(path).unwrap().dataset(name).unwrap().read_dyn().unwrap()
}

fn assert_matches_reference<const N: usize>(longest: usize)
where
    Dim<[usize; N]>: Dimension,
{
    let (mut rng, folder) = (rng(N as u64), tempfile::tempdir().unwrap());
    for number in 0..60 {
        let case = Case::<N>::new(&mut rng, if number < 20 { 4 } else { longest }, EDGES[number % 5]);
        let (want, input) = (case.reference(), case.input.clone().into_dimensionality().unwrap());
        let apply = |input: &Array<f64, _>| case.transform().apply(input, |x| case.cell(x)).unwrap().into_dyn();
        assert_eq!(apply(&input), want);
        assert_eq!(apply(&input.t().as_standard_layout().into_owned().reversed_axes()), want);

        let [from, to] = ["in", "out"].map(|name| folder.path().join(format!("{name}{number}.h5")));
        let (file, chunk) = (create(&from), Vec::from_iter(input.shape().iter().map(|&length| rng.usize(1..=length))));
        let builder = match number % 3 {
            0 => file.new_dataset_builder(),
            1 => file.new_dataset_builder().chunk(chunk),
            _ => file.new_dataset_builder().chunk(chunk).shuffle().deflate(1),
        };
        let dataset = match number % 4 {
            0 => builder.empty::<f64>(),
            1 => builder.empty::<f32>(),
            2 => builder.empty::<i16>(),
            _ => builder.empty::<i64>(),
        };
        dataset.shape(input.shape()).create("x").unwrap().write(&input).unwrap();
        drop(file);
        case.transform().apply_to_file((&from, "x"), (&to, "a/b"), |x| case.cell(x)).unwrap();
        assert_eq!(read(&to, "a/b"), want);
    }
}

#[test]
fn arrays_and_files_of_any_rank_match_a_plain_loop() {
    assert_matches_reference::<1>(300);
    assert_matches_reference::<2>(40);
    assert_matches_reference::<3>(12);
    assert_matches_reference::<4>(6);
}

#[test]
fn a_large_compressed_file_gives_what_its_array_does() {
    let (mut rng, folder) = (rng(5), tempfile::tempdir().unwrap());
    let input = Array2::from_shape_simple_fn((9000, 300), || rng.i16(..));
    for (number, edges) in EDGES.into_iter().enumerate() {
        let [from, to] = ["in", "out"].map(|name| folder.path().join(format!("{name}{number}.h5")));
        let tile = [rng.usize(1..700), rng.usize(100..=300)];
        create(&from).new_dataset_builder().chunk(tile).deflate(0).with_data(&input).create("x").unwrap();
        let transform = Transform::new([-3..=20, -1..=0], edges).stride([rng.usize(1..4), 1]);
        let cell = |x: &Stencil<f64, 2>| x[[-3, 0]] - 2.0 * x[[20, -1]];
        transform.apply_to_file((&from, "x"), (&to, "y"), cell).unwrap();
        assert!(read(&to, "y") == transform.apply(&input.mapv(f64::from), cell).unwrap().into_dyn(), "{edges:?}");
    }
}

#[test]
fn a_vector_result_adds_an_axis_to_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let [from, to] = ["in.h5", "out.h5"].map(|name| folder.path().join(name));
    let input = Array2::from_shape_fn((700, 900), |(row, column)| (row * row + 3 * column) as i32);
    create(&from).new_dataset_builder().with_data(&input).create("x").unwrap();
    let gradient = Transform::<i32, 2>::new([0..=1, 0..=1], Edges::Shrink);
    gradient.apply_to_file((&from, "x"), (&to, "y"), |x| [x[[1, 0]] - x[[0, 0]], x[[0, 1]] - x[[0, 0]]]).unwrap();
    let want = Array3::from_shape_fn((699, 899, 2), |(row, _, axis)| [2 * row + 1, 3][axis] as f64);
    assert_eq!(read(&to, "y"), want.into_dyn());
}

#[test]
fn reading_outside_the_ghost_zone_is_an_error() {
    let (input, transform) = (Array2::<f32>::ones((50, 50)), Transform::new([-1..=1, 0..=2], Edges::Clamp));
    for offset in [[2, 0], [0, -1], [-2, 3], [isize::MIN, isize::MAX]] {
        let at_one_cell = |x: &Stencil<f32, 2>| if x.position() == [20, 30] { x[offset] } else { 0.0 };
        let message = transform.apply(&input, at_one_cell).unwrap_err().to_string();
        assert!(message.contains(&format!("{offset:?}, outside the ghost zone [-1..=1, 0..=2]")), "{message}");
    }
}

#[test]
#[should_panic(expected = "the user's own")]
fn the_closures_own_panic_stays_one() {
    let _ = Transform::new([0..=0], Edges::Clamp).apply(&array![1], |_| -> u8 { panic!("the user's own") });
}

#[test]
fn mistakes_are_named_and_no_file_is_left_or_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    create(&path("in.h5")).new_dataset_builder().with_data(&Array2::<f32>::ones((9, 9))).create("x").unwrap();
    std::fs::write(path("notes.txt"), "notes").unwrap();
    let good = || Transform::<f32, 2>::new([-1..=1, 0..=0], Edges::Clamp);
    for (transform, [from, dataset, to], words) in [
        (good(), ["none.h5", "x", "out.h5"], "none.h5: No such file"),
        (good(), ["notes.txt", "x", "out.h5"], "not HDF5"),
        (good(), ["in.h5", "y", "out.h5"], "no such dataset"),
        (good(), ["in.h5", "x", "in.h5"], "the file exists"),
        (good(), ["in.h5", "x", "none/out.h5"], "cannot write"),
        (good().memory(10), ["in.h5", "x", "out.h5"], "more `memory`"),
        (good().stride([0, 1]), ["in.h5", "x", "out.h5"], "the stride is [0, 1]"),
        (Transform::new([1..=2, 0..=0], Edges::Wrap), ["in.h5", "x", "out.h5"], "include 0"),
        (Transform::new([0..=0, 0..=0], Edges::Wrap), ["in.h5", "x", "out.h5"], "outside the ghost zone"),
    ] {
        let error = transform.apply_to_file((path(from), dataset), (path(to), "y"), |x| x[[1, 0]]).unwrap_err();
        assert!(format!("{error:#}").contains(words), "{error:#}");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
    }
    let line = Transform::<f32, 1>::new([0..=0], Edges::Clamp);
    let error = line.apply_to_file((path("in.h5"), "x"), (path("out.h5"), "y"), |x| x[[0]]).unwrap_err();
    assert!(format!("{error:#}").contains("2 axes, not 1"), "{error:#}");
    let error = good().apply_into(&Array2::ones((3, 4)), Array2::zeros((4, 3)).view_mut(), |x| x[[0, 0]]).unwrap_err();
    assert!(error.to_string().contains("give it [3, 4]"), "{error}");
}
