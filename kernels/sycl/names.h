#pragma once

// The build puts this before each file of the SYCL back end. The sources that come from
// kernels/cuda then define ternd::sycl, so one program can hold both back ends. SYCL's own headers
// have a namespace `cuda` too, so a file that needs them includes api.h first.

#define TERND_SYCL
#define cuda sycl
