// Converts Triton's requests to jobs, and jobs to Triton's responses.
#pragma once

#include "api.h"
#include "instance.h"

namespace nestrnn::triton {

/// A bad request gives a job with an error.
Job read_request(TRITONBACKEND_Request* request, const Instance& instance) noexcept;

/// Sends the job's outputs or its error, and says whether it was a success.
bool respond(TRITONBACKEND_Request* request, const Model& model, const Job& job) noexcept;

}  // namespace nestrnn::triton
