//! Launching a `#[cube]` function, whatever the runtime.
//!
//! CubeCL's own launchers are generic over the runtime, which would build this crate, and every
//! model and trainer above it, once for each. Here a kernel is the same value for all of them.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use cubecl::InfoBuilder;
use cubecl::prelude::*;
use cubecl::server::{Binding, KernelArguments};

use super::Gpu;

/// Units in every cube: a multiple of any subgroup size, and within every device's limit.
pub const UNITS: usize = 128;
/// All that wgpu allows in one dimension. Kernels loop over whatever work is beyond their grid.
const MOST_CUBES: usize = 65_535;

define_size!(pub Wide);
/// As many values as one load moves in this launch: see [`Grid::vectors_of`].
pub type Floats = Vector<f32, Wide>;
/// The same, of words that are not interpreted yet.
pub type Bits = Vector<u32, Wide>;

/// The vector size for rows that are cut at multiples of each of `widths`.
pub fn vector_size(widths: &[usize]) -> usize {
    if widths.iter().all(|width| width.is_multiple_of(4)) { 4 } else { 1 }
}

/// How much of the device a launch takes.
#[derive(Clone, Copy)]
pub struct Grid {
    cubes: usize,
    vector: usize,
}

impl Grid {
    pub fn cubes(count: usize) -> Self {
        Self { cubes: count.min(MOST_CUBES), vector: 1 }
    }

    pub fn units(count: usize) -> Self {
        Self::cubes(count.div_ceil(UNITS))
    }

    /// Sets the size of [`Floats`] and [`Bits`].
    pub fn vectors_of(self, vector: usize) -> Self {
        Self { vector, ..self }
    }
}

/// An array as the argument of a kernel.
pub struct Bound {
    pub(super) binding: Binding,
    pub(super) is_written: bool,
}

/// What a kernel's source depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    body: TypeId,
    vector: usize,
    /// In the order of the parameters: each compile-time flag, and whether each array is written.
    flags: Vec<bool>,
}

/// Collects the arguments of a launch.
pub struct Binder {
    variant: Variant,
    buffers: Vec<Binding>,
    info: InfoBuilder,
}

/// Declares the parameters of a kernel, in the order in which they were bound.
pub struct Declarer {
    builder: KernelBuilder,
    flags: std::vec::IntoIter<bool>,
}

/// A kernel's parameter, as `#[cube]` expands it.
pub trait Parameter: 'static {
    /// What the host passes for it.
    type Host;
    fn bind(host: Self::Host, binder: &mut Binder);
    fn declare(declarer: &mut Declarer) -> Self;
}

/// What the host passes for a parameter of type `T`.
pub type Host<T> = <<T as CubeType>::ExpandType as Parameter>::Host;

/// `#[comptime]` flags.
impl Parameter for bool {
    type Host = bool;
    fn bind(flag: bool, binder: &mut Binder) {
        binder.variant.flags.push(flag);
    }
    fn declare(declarer: &mut Declarer) -> Self {
        declarer.flags.next() == Some(true)
    }
}

macro_rules! scalars {
    ($($scalar:ty as $stored:ty),*) => {$(
        impl Parameter for NativeExpand<$scalar> {
            type Host = $scalar;
            fn bind(value: $scalar, binder: &mut Binder) {
                binder.info.scalars.push(value as $stored);
            }
            fn declare(declarer: &mut Declarer) -> Self {
                <$scalar>::expand_scalar(&mut declarer.builder)
            }
        }
    )*};
}
// No buffer has over 2^30 words, so whatever counts within one fits.
scalars!(u32 as u32, usize as u32, f32 as f32);

macro_rules! arrays {
    ($($item:ty: $is_wide:literal),*) => {$(
        impl Parameter for NativeExpand<Array<$item>> {
            type Host = Bound;
            fn bind(Bound { binding, is_written }: Bound, binder: &mut Binder) {
                let words = if $is_wide { binder.variant.vector as u64 } else { 1 };
                let items = binding.size_in_used() / (4 * words);
                binder.info.metadata.register_array(items, items, AddressType::U32);
                binder.buffers.push(binding);
                bool::bind(is_written, binder);
            }
            fn declare(declarer: &mut Declarer) -> Self {
                let item = <$item>::as_type(&declarer.builder.scope);
                match bool::declare(declarer) {
                    true => declarer.builder.output_array(item).into(),
                    false => declarer.builder.input_array(item).into(),
                }
            }
        }
    )*};
}
arrays!(u32: false, f32: false, Atomic<u32>: false, Floats: true, Bits: true);

/// The `expand` function of a kernel with the parameters `P`.
pub trait Body<P>: Send + Sync + 'static {
    fn expand(&self, scope: &mut Scope, parameters: P);
}

macro_rules! bodies {
    () => {};
    ($First:ident $first:ident $($Rest:ident $rest:ident)*) => {
        impl<$First: Parameter, $($Rest: Parameter),*> Parameter for ($First, $($Rest),*) {
            type Host = ($First::Host, $($Rest::Host),*);
            fn bind(($first, $($rest),*): Self::Host, binder: &mut Binder) {
                $First::bind($first, binder);
                $($Rest::bind($rest, binder);)*
            }
            fn declare(declarer: &mut Declarer) -> Self {
                ($First::declare(declarer), $($Rest::declare(declarer)),*)
            }
        }
        impl<Function, $First, $($Rest),*> Body<($First, $($Rest),*)> for Function
        where
            Function: Fn(&mut Scope, $First, $($Rest),*) + Send + Sync + 'static,
        {
            fn expand(&self, scope: &mut Scope, ($first, $($rest),*): ($First, $($Rest),*)) {
                self(scope, $first, $($rest),*);
            }
        }
        bodies!($($Rest $rest)*);
    };
}
bodies!(A a B b C c D d E e F f G g H h);

/// Defines a struct that kernels take as one parameter, and its twin that the host fills in.
macro_rules! operand {
    (
        $(#[$meta:meta])*
        struct $name:ident, $host:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }
    ) => {
        $(#[$meta])*
        #[derive(CubeType)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        pub struct $host { $(pub $field: $crate::runtime::Host<$type>,)* }

        cubecl::__private::paste! {
            impl $crate::runtime::Parameter for [<$name Expand>] {
                type Host = $host;
                fn bind(host: $host, binder: &mut $crate::runtime::Binder) {
                    $(<<$type as CubeType>::ExpandType as $crate::runtime::Parameter>::bind(
                        host.$field,
                        binder,
                    );)*
                }
                fn declare(declarer: &mut $crate::runtime::Declarer) -> Self {
                    Self { $($field: $crate::runtime::Parameter::declare(declarer),)* }
                }
            }
        }
    };
}
pub(crate) use operand;

/// One variant of a kernel, ready for any of CubeCL's compilers.
#[derive(Clone)]
pub struct Kernel {
    pub(super) variant: Variant,
    /// The path of its `expand` function.
    path: &'static str,
    body: Arc<dyn Fn(&mut Declarer) + Send + Sync>,
}

impl KernelMetadata for Kernel {
    fn name(&self) -> &'static str {
        let function = self.path.split("::expand").next().unwrap_or(self.path);
        function.rsplit("::").next().unwrap_or(function)
    }

    fn id(&self) -> KernelId {
        // The path is for caches on disk, where a `TypeId` means nothing.
        let info = (self.path, self.variant.clone());
        KernelId::new::<Self>().cube_dim(CubeDim::new_1d(UNITS as u32)).info(info)
    }

    fn address_type(&self) -> StorageType {
        AddressType::U32.unsigned_type()
    }
}

impl CubeKernel for Kernel {
    fn define(&self) -> KernelDefinition {
        let mut builder = KernelBuilder::default();
        AddressType::U32.register(&mut builder.scope);
        builder.scope.register_size::<Wide>(self.variant.vector);
        let mut declarer = Declarer { builder, flags: self.variant.flags.clone().into_iter() };
        (self.body)(&mut declarer);
        let settings = KernelSettings::default().cube_dim(CubeDim::new_1d(UNITS as u32));
        // The suffix keeps clear of the words that each language reserves.
        declarer.builder.build(settings.kernel_name(format!("{}_kernel", self.name())))
    }
}

impl Gpu {
    /// A grid with a subgroup, which CubeCL calls a plane, for each of `count` items.
    pub(crate) fn planes(&self, count: usize) -> Grid {
        Grid::units(count * self.limits().plane_size)
    }

    /// Queues a kernel, with every access checked against its array. A failure shows at the next
    /// read.
    pub(crate) fn launch<P: Parameter, F: Body<P>>(&self, body: F, grid: Grid, arguments: P::Host) {
        if grid.cubes == 0 {
            return;
        }
        let variant = Variant { body: TypeId::of::<F>(), vector: grid.vector, flags: Vec::new() };
        let mut binder = Binder { variant, buffers: Vec::new(), info: InfoBuilder::default() };
        P::bind(arguments, &mut binder);
        let body = Arc::new(move |declarer: &mut Declarer| {
            let parameters = P::declare(declarer);
            body.expand(&mut declarer.builder.scope, parameters);
        });
        let mut arguments = KernelArguments::new();
        (arguments.buffers, arguments.info) =
            (binder.buffers, binder.info.finish(AddressType::U32));
        let kernel = Kernel { variant: binder.variant, path: type_name::<F>(), body };
        self.submit(kernel, grid.cubes as u32, arguments);
    }
}
