# shellcheck shell=bash
# Read by the login shells of bash and zsh. As on many sites, a plain `ssh host command` sees none of it.
export PATH="${TESTCLUSTER_PATH:+$TESTCLUSTER_PATH:}$PATH"
export HPCWORK="$HOME/work"

# /etc/profile leaves this out, since MODULEPATH_ROOT is set.
if [ -z "${ZSH_VERSION-}${LMOD_sys-}" ]; then
  export LMOD_sys=Linux BASH_ENV=/usr/share/lmod/lmod/init/bash MANPATH=/usr/share/lmod/lmod/share/man:
fi
export MODULEPATH="$TESTCLUSTER_MEMBER/modules"
if [ -n "${TESTCLUSTER_MODULES-}" ]; then
  # Environment Modules takes the place of Lmod, which /etc/profile has set up.
  unset BASH_ENV MODULESHOME LMOD_CMD LMOD_DIR LMOD_PKG LMOD_ROOT LMOD_VERSION
  unset -f module ml 2>/dev/null
  MODULEPATH="$TESTCLUSTER_MEMBER/tcl-modules"
fi
if [ -r "${TESTCLUSTER_MODULES:-/usr/share/lmod/lmod}/init/bash" ]; then
  # shellcheck source=/dev/null
  . "${TESTCLUSTER_MODULES:-/usr/share/lmod/lmod}/init/$([ -n "${ZSH_VERSION-}" ] && echo zsh || echo bash)"
fi

# The nodes are one machine, so Open MPI has to stay on loopback and can't have cores to itself.
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_btl=self,tcp OMPI_MCA_pml=ob1
export OMPI_MCA_if_base_do_not_resolve=1 OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1

if [ -z "${TESTCLUSTER_QUIET-}" ]; then
  echo "Welcome to the test cluster. Maintenance is on Tuesday, 08:00-12:00."
  echo "quota: /home is 42% full" >&2
fi
unset TESTCLUSTER_QUIET
