//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::client::tool::Tool;

/// Makes sure that the Terraform or OpenTofu plan that gets applied is the one that was reviewed.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 allowed or done, 2 denied, 1 anything else.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Migrate the database and serve
    #[command(after_help = "Examples:\n  planparity serve\n  planparity serve --config /etc/planparity.toml")]
    Serve {
        /// A TOML file of settings, which the environment overrides
        #[arg(long, value_name = "FILE", env = "PLANPARITY_CONFIG")]
        config: Option<PathBuf>,
    },
    /// Compare two plans offline
    #[command(
        after_help = "Examples:\n  planparity diff approved.tfplan current.tfplan    # in an initialised folder\n  \
        planparity diff approved.json current.json --saved approved.tfplan current.tfplan --dirs old/prod new/prod\n  \
        tofu show -json tfplan | planparity diff approved.json - --policy .github/planparity.toml --stack prod"
    )]
    Diff(Diff),
    /// Upload a pull request's plan
    #[command(after_help = "Examples:\n  planparity upload tfplan --stack prod --export image_url\n  \
        planparity upload plan.json --repo acme/infra --pr 7 --commit \"$SHA\"\n  \
        planparity upload plans/    # Terragrunt's --json-out-dir: one stack for each unit")]
    Upload(Upload),
    /// Make the pull request's check wait for these stacks
    #[command(after_help = "Examples:\n  planparity expect staging prod\n  planparity expect    # it touches no stack")]
    Expect(Expect),
    /// Ask whether a plan may be applied
    #[command(after_help = "Examples:\n  planparity check tfplan --stack prod && tofu apply tfplan\n  \
        planparity check plan.json --wait 1800    # give people half an hour to approve a denial")]
    Check(Check),
    /// Check a saved plan, apply that same file, and report the outcome
    #[command(
        after_help = "Examples:\n  planparity apply tfplan --stack prod\n  planparity apply tfplan --tool terragrunt -- -parallelism=20"
    )]
    Apply(Apply),
    /// Print exported variables and known outputs of the approved plan
    #[command(after_help = "Examples:\n  planparity approved --stack prod\n  \
        planparity approved --tfvars > approved.auto.tfvars.json\n  IMAGE=$(planparity approved image_url)")]
    Approved(Approved),
    /// Succeed if the service is ready, for a container's health check
    Ready {
        #[arg(long, env = "PLANPARITY_URL", default_value = "http://127.0.0.1:8080")]
        url: url::Url,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  planparity completions bash > /etc/bash_completion.d/planparity")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(Args)]
pub struct Diff {
    /// A saved plan, or the output of `show -json` (plain, gzip or zstd), or `-` for standard input
    pub approved: PathBuf,
    /// The same for the plan that is to be applied
    pub current: PathBuf,
    /// The saved plans that the two JSON files were rendered from
    #[arg(long, num_args = 2, value_names = ["APPROVED", "CURRENT"])]
    pub saved: Vec<PathBuf>,
    /// The root module in each plan's checkout, for the files that the code reads
    #[arg(long, num_args = 2, value_names = ["APPROVED", "CURRENT"])]
    pub dirs: Vec<PathBuf>,
    /// What renders a saved plan, in this folder [default: whichever can read it]
    #[arg(long, value_enum, env = "PLANPARITY_TOOL")]
    pub tool: Option<Tool>,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// A policy file whose rules apply too
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// For rules that name stacks
    #[arg(long, default_value = "default")]
    pub stack: String,
    /// For rules that name repositories
    #[arg(long, value_name = "OWNER/NAME", default_value = "", hide_default_value = true)]
    pub repo: String,
    /// For `merge_commit` rules: the commits of the approved plan and of the current one
    #[arg(long, num_args = 2, value_names = ["APPROVED", "CURRENT"])]
    pub commits: Vec<String>,
}

/// The service, and what to ask it about. GitHub Actions supplies all but the URL.
#[derive(Args)]
pub struct Where {
    /// The service. The token comes from PLANPARITY_TOKEN, or else from GitHub Actions' OIDC
    #[arg(long, env = "PLANPARITY_URL", default_value = "", hide_default_value = true)]
    pub url: String,
    #[arg(long, value_name = "OWNER/NAME", env = "GITHUB_REPOSITORY")]
    pub repo: String,
    /// [default: the run's commit or pull request head, or else `git rev-parse HEAD`]
    #[arg(long)]
    pub commit: Option<String>,
    /// How long to keep trying while the service is down or has no answer yet
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub timeout: u32,
}

#[derive(Args)]
pub struct Input {
    /// A saved plan. `upload` and `check` also take its JSON, `-` for standard input, or Terragrunt's --json-out-dir
    pub file: PathBuf,
    /// The saved plan that a JSON file was rendered from, or Terragrunt's --out-dir
    #[arg(long, value_name = "FILE")]
    pub saved: Option<PathBuf>,
    /// The folder that was planned, or that Terragrunt ran in
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    pub dir: PathBuf,
    /// One root module with one state. For a folder, a prefix for its units [default: default]
    #[arg(long, env = "PLANPARITY_STACK")]
    pub stack: Option<String>,
    /// What renders and applies a saved plan [default: whichever can read it]
    #[arg(long, value_enum, env = "PLANPARITY_TOOL")]
    pub tool: Option<Tool>,
}

#[derive(Args)]
pub struct Upload {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub to: Where,
    /// The pull request's number
    #[arg(long)]
    pub pr: Option<u32>,
    /// The commit of the base branch that the plan was made on
    #[arg(long)]
    pub base: Option<String>,
    /// Variables that the apply job may ask for with `approved`
    #[arg(long, value_name = "VARIABLE", value_delimiter = ',')]
    pub export: Vec<String>,
}

#[derive(Args)]
pub struct Expect {
    #[arg(value_name = "STACK")]
    pub stacks: Vec<String>,
    #[command(flatten)]
    pub to: Where,
    /// The pull request's number
    #[arg(long)]
    pub pr: Option<u32>,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub to: Where,
    /// How long to wait for people to approve a denial
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    pub wait: u32,
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    pub check: Check,
    /// Further options for the tool's `apply`
    #[arg(last = true)]
    pub options: Vec<String>,
}

#[derive(Args)]
pub struct Approved {
    /// Print only this variable or output, and a string without its quotes
    pub name: Option<String>,
    /// Print only the variables, as a .tfvars.json file
    #[arg(long, conflicts_with = "name")]
    pub tfvars: bool,
    #[arg(long, env = "PLANPARITY_STACK", default_value = "default")]
    pub stack: String,
    #[command(flatten)]
    pub to: Where,
}
