use hepta_models::Allowances;
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Allowances<MiMalloc> = Allowances(MiMalloc);

fn main() -> std::process::ExitCode {
    hepta::main()
}
