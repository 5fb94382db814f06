//! The properties of a device, numbered as CUDA's `CUdevice_attribute`.

use crate::{Device, Error, Result};

impl Device {
    pub fn attribute(&self, number: u32) -> Result<i32> {
        let architecture = self.architecture;
        Ok(match number {
            1 => 1024,                                               // max threads per block
            2 => 1024,                                               // max block dim x
            3 => 1024,                                               // max block dim y
            4 => 64,                                                 // max block dim z
            5 => 2_147_483_647,                                      // max grid dim x
            6 => 65535,                                              // max grid dim y
            7 => 65535,                                              // max grid dim z
            8 => 49152,                                              // shared memory per block
            9 => 65536,                                              // total constant memory
            10 => 32,                                                // warp size
            11 => 2_147_483_647,                                     // max pitch
            12 => 65536,                                             // registers per block
            13 => 1_000_000,                                         // clock rate
            14 => 512,                                               // texture alignment
            15 => 1,                                                 // gpu overlap
            16 => self.multiprocessors as i32,                       // multiprocessor count
            19 => 1,                                                 // can map host memory
            21 => 131_072,                                           // maximum texture1d width
            22 => 131_072,                                           // maximum texture2d width
            23 => 65536,                                             // maximum texture2d height
            24 => 16384,                                             // maximum texture3d width
            25 => 16384,                                             // maximum texture3d height
            26 => 16384,                                             // maximum texture3d depth
            27 => 32768,                                             // maximum texture2d array width
            28 => 32768,                                             // maximum texture2d array height
            29 => 2048,                                              // maximum texture2d array numslices
            30 => 512,                                               // surface alignment
            31 => 1,                                                 // concurrent kernels
            33 => self.slot as i32 + 1,                              // pci bus id
            36 => 1_600_000,                                         // memory clock rate
            37 => 128,                                               // global memory bus width
            38 => crate::runtime().settings.last_level_cache as i32, // l2 cache size
            39 => architecture.threads_per_multiprocessor as i32,    // max threads per multiprocessor
            40 => 2,                                                 // async engine count
            41 => 1,                                                 // unified addressing
            42 => 32768,                                             // maximum texture1d layered width
            43 => 2048,                                              // maximum texture1d layered layers
            44 => 1,                                                 // can tex2d gather
            45 => 32768,                                             // maximum texture2d gather width
            46 => 32768,                                             // maximum texture2d gather height
            47 => 8192,                                              // maximum texture3d width alternate
            48 => 8192,                                              // maximum texture3d height alternate
            49 => 32768,                                             // maximum texture3d depth alternate
            51 => 32,                                                // texture pitch alignment
            52 => 32768,                                             // maximum texturecubemap width
            53 => 32768,                                             // maximum texturecubemap layered width
            54 => 2046,                                              // maximum texturecubemap layered layers
            55 => 32768,                                             // maximum surface1d width
            56 => 131_072,                                           // maximum surface2d width
            57 => 65536,                                             // maximum surface2d height
            58 => 16384,                                             // maximum surface3d width
            59 => 16384,                                             // maximum surface3d height
            60 => 16384,                                             // maximum surface3d depth
            61 => 32768,                                             // maximum surface1d layered width
            62 => 2048,                                              // maximum surface1d layered layers
            63 => 32768,                                             // maximum surface2d layered width
            64 => 32768,                                             // maximum surface2d layered height
            65 => 2048,                                              // maximum surface2d layered layers
            66 => 32768,                                             // maximum surfacecubemap width
            67 => 32768,                                             // maximum surfacecubemap layered width
            68 => 2046,                                              // maximum surfacecubemap layered layers
            69 => 268_435_456,                                       // maximum texture1d linear width
            70 => 131_072,                                           // maximum texture2d linear width
            71 => 65000,                                             // maximum texture2d linear height
            72 => 2_097_120,                                         // maximum texture2d linear pitch
            73 => 32768,                                             // maximum texture2d mipmapped width
            74 => 32768,                                             // maximum texture2d mipmapped height
            75 => architecture.number as i32 / 10,                   // compute capability major
            76 => architecture.number as i32 % 10,                   // compute capability minor
            77 => 32768,                                             // maximum texture1d mipmapped width
            78 => 1,                                                 // stream priorities supported
            79 => 1,                                                 // global l1 cache supported
            80 => 1,                                                 // local l1 cache supported
            81 => architecture.shared_per_multiprocessor as i32,     // max shared memory per multiprocessor
            82 => 65536,                                             // max registers per multiprocessor
            83 => 1,                                                 // managed memory
            85 => self.slot as i32,                                  // multi gpu board group id
            86 => 1,                                                 // host native atomic supported
            87 => 2,                                                 // single to double precision perf ratio
            89 => 1,                                                 // concurrent managed access
            90 => 1,                                                 // compute preemption supported
            91 => 1,                                                 // can use host pointer for registered mem
            95 => 1,                                                 // cooperative launch
            97 => architecture.max_shared_per_block() as i32,        // max shared memory per block optin
            99 => 1,                                                 // host register supported
            102 => 1,                                                // virtual memory management supported
            103 => 1,                                                // handle type posix file descriptor supported
            106 => architecture.blocks_per_multiprocessor as i32,    // max blocks per multiprocessor
            // Keeping data in the cache is only ever a hint.
            108 if architecture.number >= 80 => self.attribute(38)? / 4 * 3, // max persisting l2 cache size
            109 if architecture.number >= 80 => 134_217_728,                 // max access policy window size
            111 => architecture.reserved_shared as i32,                      // reserved shared memory per block
            113 => 1,                                                        // read only host register supported
            115 => 1,                                                        // memory pools supported
            119 => 1,                                                        // mempool supported handle types
            122 => 1,                                                        // can use 64 bit stream mem ops
            123 => 1,                                                        // can use stream wait value nor
            125 => 1,                                                        // ipc event supported
            126 => 1,                                                        // mem sync domain count
            131 => -1,                                                       // numa id
            141 => 1, // host numa virtual memory management supported
            142 => 1, // host numa memory pools supported
            144 => 1, // host memory pools supported
            145 => 1, // host virtual memory management supported
            // Features that this device lacks, and numbers that are zero on it.
            _ if (1..=147).contains(&number) => 0,
            _ => return Err(Error::InvalidValue),
        })
    }
}
