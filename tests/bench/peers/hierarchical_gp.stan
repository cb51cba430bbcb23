// models/hierarchical_gp.tacit, with the functions integrated out by hand.
data {
  int Obs;
  array[Obs] real time;
  matrix[Obs, Obs] same_replicate;
  vector[Obs] expression;
}
parameters {
  real<lower=0> gene_sd, gene_length, replicate_sd, replicate_length, noise;
}
model {
  matrix[Obs, Obs] signal = gp_matern32_cov(time, gene_sd, gene_length)
      + same_replicate .* gp_matern32_cov(time, replicate_sd, replicate_length);
  expression ~ multi_normal_cholesky(rep_vector(0, Obs), cholesky_decompose(add_diag(signal, square(noise))));
}
